"""The points at which a server watches over a query."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from dpsql.answer import Row
from dpsql.rewrite.plan import Plan


class Overseer(Protocol):
    def admit(self, planned: Plan) -> None:
        """Called last before the charge, so it can refuse for free."""

    def private_span(self, table: str) -> AbstractContextManager[object]:
        """Around all that reads private rows or draws noise for one noisy table."""

    def see(self, rows: Sequence[Row]) -> None:
        """Shown the rows of the release as they come."""


class _Unwatched:
    def admit(self, planned: Plan) -> None:
        pass

    def private_span(self, table: str) -> AbstractContextManager[object]:
        return nullcontext()

    def see(self, rows: Sequence[Row]) -> None:
        pass


UNWATCHED: Overseer = _Unwatched()
