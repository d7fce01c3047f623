"""What is publicly known of some rows. It decides accuracy and groups, never privacy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from dpsql.analysis.values.binder import Binder, Types
from dpsql.policy.model import Declared
from dpsql.privacy.range import Range
from dpsql.sql.trees import Expr, conjuncts, copied, nodes
from dpsql.sql.types import Kind, kind

_MAX_WEIGHT = 2000  # nodes, once every column is written out as what it is computed from


@dataclass(frozen=True)
class Stored:
    """A column of a private table."""

    table: str
    declared: Declared
    is_id: bool


@dataclass(frozen=True)
class Listed:
    """A column whose values can be looked up, as its rows are public."""

    source: Expr  # an item of FROM
    declared: Declared | None = None


@dataclass(frozen=True)
class Computed:
    """Equal to an expression on the same row."""

    value: Expr
    weight: int


@dataclass(frozen=True)
class Drawn:
    """Equal to one of these expressions on some other row, or else NULL if `nullable`."""

    choices: tuple[tuple[Expr, "Facts"], ...]
    nullable: bool
    weight: int


@dataclass(frozen=True)
class Bounded:
    values: Range = field(default_factory=Range)
    nullable: bool = True


Origin = Stored | Listed | Computed | Drawn | Bounded


@dataclass(frozen=True)
class Facts:
    origins: Mapping[Expr, Origin]  # of each column
    types: Types
    conditions: tuple[Expr, ...]  # each is true of every row
    binder: Binder
    tests: Mapping[Expr, Expr]  # the SQL of EXISTS and IN on public rows, by their markers

    def given(self, *conditions: Expr | None) -> "Facts":
        more = (part for condition in conditions for part in conjuncts(condition))
        return replace(self, conditions=(*self.conditions, *more))

    def with_origins(self, origins: Mapping[Expr, Origin]) -> "Facts":
        return replace(self, origins={**self.origins, **origins})

    def __or__(self, other: "Facts") -> "Facts":
        return self.with_origins(other.origins).given(*other.conditions)

    def origin(self, node: Expr) -> Origin:
        return self.origins.get(node) or Bounded()

    def stored(self, node: Expr) -> Stored | None:
        """The private column that this one is a copy of."""
        match origin := self.origin(node):
            case Computed(value):
                return self.stored(value)
            case Drawn([(value, facts)]):
                return facts.stored(value)
        return origin if isinstance(origin, Stored) else None

    def kind(self, node: Expr) -> Kind:
        if node in self.types:
            return kind(self.types[node])
        return Kind.TEXT if node.is_string else Kind.INTEGER if node.is_int else Kind.DECIMAL

    def weight(self, value: Expr) -> int:
        origins = (self.origins.get(n) if isinstance(n, exp.Column) else n for n in nodes(value))
        return sum(o.weight if isinstance(o, Computed | Drawn) else 1 for o in origins)


def computed(value: Expr, facts: Facts) -> Origin:
    weight = 1 + facts.weight(value)
    return Computed(copied(value), weight) if weight <= _MAX_WEIGHT else Bounded()


def drawn(choices: Sequence[tuple[Expr, Facts]], *, nullable: bool) -> Origin:
    weight = sum(10 + facts.weight(value) for value, facts in choices)
    kept = tuple((copied(value), facts) for value, facts in choices)
    return Drawn(kept, nullable, weight) if weight <= _MAX_WEIGHT else Bounded()
