"""What the shell and a connection can ask, wherever the data is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from dpsql.analysis.syntax.statements import Explain, Query, Set, classify
from dpsql.answer import Answer
from dpsql.errors import RefusedError
from dpsql.inference.forecast import Preview
from dpsql.ledger import Records
from dpsql.privacy.accounting import Cost, changed
from dpsql.session.catalog import Catalog

Result = TypeVar("Result")


class Session(ABC):
    is_served = False

    def __init__(self, catalog: Catalog, epsilon: float | None, delta: float | None) -> None:
        self.catalog = catalog
        self.requested = changed(catalog.query, epsilon, delta)  # what each query may spend

    def execute(
        self,
        statement: str,
        parameters: Sequence[object] = (),
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> Answer:
        requested = changed(self.requested, epsilon, delta)

        def run() -> Answer:
            if not isinstance(found := classify(statement), Set):
                return self._ask(statement, found, parameters, requested)
            if parameters:
                raise RefusedError("SET takes no parameters")
            self.requested = changed(self.requested, **{found.name: found.value})
            return Answer([], [], [], Cost(0.0), [])

        return self._attempt(run)

    def preview(self, query: str, epsilons: Sequence[float]) -> list[Preview]:
        """What each ε would buy, for free."""
        return self._attempt(lambda: self._preview(query, epsilons))

    @property
    @abstractmethod
    def records(self) -> Records: ...

    @abstractmethod
    def cancel(self) -> None:
        """Stop the statements that other threads are running in this session."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _ask(
        self, statement: str, found: Query | Explain, parameters: Sequence[object], requested: Cost
    ) -> Answer: ...

    @abstractmethod
    def _preview(self, query: str, epsilons: Sequence[float]) -> list[Preview]: ...

    def _attempt(self, work: Callable[[], Result]) -> Result:
        return work()
