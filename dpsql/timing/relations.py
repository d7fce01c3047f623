"""What is known of a relation from public facts alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dpsql.sql.trees import Expr

# Where nothing bounds how many of a person's rows match one row in a join, this many are assumed.
USUAL_MATCHES = 16

# For an item of FROM, the most rows that pass some filters and share the values of some keys.
Counter = Callable[[Expr, Sequence[Expr], Sequence[Expr]], int]


@dataclass(frozen=True)
class Column:
    distinct: float  # values, at most
    width: float = 0  # characters, if it is text


@dataclass(frozen=True)
class Relation:
    rows: float
    columns: Mapping[str, Column] = field(default_factory=dict)  # by folded name
    keys: tuple[frozenset[str], ...] = ()  # no two rows are alike in all the columns of one
    matches: float = USUAL_MATCHES  # the rows that are alike in other columns that a join equates
    count: Counter | None = None  # if its rows are public
    is_private: bool = False
    is_stored: bool = False  # it is a source, whose columns must be decoded

    def column(self, name: str) -> Column:
        return self.columns.get(name) or Column(self.rows)
