"""Find the aggregates and windows of an expression, and take their calls apart."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlglot import exp

from dpsql.analysis.syntax.functions import AGGREGATES
from dpsql.sql.trees import Expr, called

GROUPING = ("grouping", "grouping_id")


@dataclass(frozen=True)
class Call:
    """name(DISTINCT arguments ORDER BY order IGNORE NULLS) FILTER (WHERE condition)"""

    name: str
    arguments: tuple[Expr, ...]
    distinct: bool = False
    order: tuple[Expr, ...] = ()
    condition: Expr | None = None
    ignore_nulls: bool = False

    @classmethod
    def of(cls, node: Expr) -> "Call":
        condition = node.expression.this if isinstance(node, exp.Filter) else None
        node = node.this if condition else node
        arguments, order, distinct, ignore_nulls = [], tuple[Expr, ...](), False, False
        for part in node.expressions:
            while isinstance(part, exp.Order | exp.Distinct | exp.IgnoreNulls):
                order += tuple(part.expressions) if isinstance(part, exp.Order) else ()
                distinct |= isinstance(part, exp.Distinct)
                ignore_nulls |= isinstance(part, exp.IgnoreNulls)
                part = part.this or part.expressions[0]
            arguments += [] if isinstance(part, exp.Star) else [part]
        return cls(called(node), tuple(arguments), distinct, order, condition, ignore_nulls)

    @property
    def inputs(self) -> list[Expr]:
        """What is evaluated on each row."""
        conditions = [self.condition] if self.condition else []
        return [*self.arguments, *(term.this for term in self.order), *conditions]

    def tree(self) -> Expr:
        parts = [argument.copy() for argument in self.arguments]
        if self.name == "count" and not parts:
            parts = [exp.Star()]
        if self.distinct:
            parts[0] = exp.Distinct(expressions=[parts[0]])
        if self.order:
            parts[-1] = exp.Order(this=parts[-1], expressions=[term.copy() for term in self.order])
        if self.ignore_nulls:
            parts[-1] = exp.IgnoreNulls(this=parts[-1])
        node = exp.Anonymous(this=self.name, expressions=parts)
        if not self.condition:
            return node
        return exp.Filter(this=node, expression=exp.Where(this=self.condition.copy()))


def is_aggregate(node: Expr) -> bool:
    """Whether this call is over a group, and not over a window."""
    if not isinstance(node, exp.Filter) and called(node) not in AGGREGATES:
        return False
    whole = node.parent if isinstance(node.parent, exp.Filter) and node.arg_key == "this" else node
    return not (isinstance(whole.parent, exp.Window) and whole.arg_key == "this")


def aggregates(trees: Iterable[Expr]) -> list[Expr]:
    found = (n for tree in trees for n in tree.dfs(prune=is_aggregate) if is_aggregate(n))
    return list(dict.fromkeys(found))


def windows(trees: Iterable[Expr]) -> list[exp.Window]:
    return list(dict.fromkeys(w for tree in trees for w in tree.find_all(exp.Window, bfs=False)))
