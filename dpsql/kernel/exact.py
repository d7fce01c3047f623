"""Exact results, and the only way to them. Nothing outside the kernel may import this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NewType, TypeVar

from dpsql.engines import Reading
from dpsql.kernel.accountant import Accountant
from dpsql.sql.data import Data
from dpsql.sql.trees import Expr, fill_in_place

Exact = NewType("Exact", list[tuple[Any, ...]])  # the rows that a statement gives
Result = TypeVar("Result")


@dataclass(frozen=True)
class Reader:
    """Runs the kernel's statements on one table's private rows, for one list of groups."""

    run: Reading
    tables: Sequence[Data]  # public and released ones, which the statements read
    groups: int
    kept: dict[Hashable, Any] = field(default_factory=dict)

    def __call__(self, template: Expr, numbers: Mapping[str, object], *tables: Data) -> Exact:
        """`numbers` are put for the `$names` of the template, which is a fresh copy."""
        return Exact(self.run(fill_in_place(template, numbers), *self.tables, *tables))

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """For an exact result on which several measurements are made."""
        if key not in self.kept:
            self.kept[key] = compute()
        found: Result = self.kept[key]
        return found


class Measurement(ABC, Generic[Result]):
    """A frozen dataclass of a statement and public numbers, which gives a `Result`."""

    @abstractmethod
    def release(self, read: Reader, draw: Accountant) -> Result:
        """What is returned depends on exact results only through draws.

        Which draws are made, at what cost and sensitivity, and whether it fails do not depend on
        them at all.
        """
