"""The equalities that some conditions imply."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from sqlglot import exp

from dpsql.sql.trees import Expr, conjuncts, is_constant

T = TypeVar("T", bound=Hashable)


class Classes(Generic[T]):
    """Things that are linked by pairs, directly or through others."""

    def __init__(self, pairs: Iterable[tuple[T, T]]) -> None:
        self._classes: dict[T, list[T]] = {}
        for first, second in pairs:
            ours, theirs = self.of(first), self.of(second)
            if second not in ours:
                self._classes |= dict.fromkeys(both := ours + theirs, both)

    def of(self, member: T) -> list[T]:
        return self._classes.get(member) or [member]


def equalities(conditions: Iterable[Expr]) -> list[tuple[Expr, Expr]]:
    pairs = (tuple(c.iter_expressions()) for c in conditions if isinstance(c, exp.EQ))
    return [(a, b) for a, b in pairs if not is_constant(a) and not is_constant(b)]


def factored(condition: Expr | None) -> list[Expr]:
    """A condition's conjuncts, and each equality that every side of an OR among them has."""
    parts = conjuncts(condition)
    for part in [part for part in parts if isinstance(part, exp.Or)]:
        left, right = (equalities(factored(side)) for side in part.iter_expressions())
        common = (pair for pair in left if pair in right or pair[::-1] in right)
        parts += [exp.EQ(this=a.copy(), expression=b.copy()) for a, b in common]
    return parts
