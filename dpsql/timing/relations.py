"""What is known of a relation from public facts alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dpsql.sql.trees import Expr

# For an item of FROM, the most rows that pass some filters and share the values of some keys.
Counter = Callable[[Expr, Sequence[Expr], Sequence[Expr]], int]


@dataclass(frozen=True)
class Column:
    distinct: float  # values, at most
    width: float = 0  # characters, if it is text
    is_zoned: bool = False  # it is a TIMESTAMPTZ, or is made from one


@dataclass(frozen=True)
class Relation:
    rows: float
    columns: Mapping[str, Column] = field(default_factory=dict)  # by folded name
    keys: tuple[frozenset[str], ...] = ()  # no two rows are alike in all the columns of one
    matches: float | None = None  # the most rows alike in other columns that a join equates
    count: Counter | None = None  # if its rows are public
    is_private: bool = False
