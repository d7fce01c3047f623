"""The work of an expression on one row."""

from collections.abc import Callable

from sqlglot import exp

from dpsql.analysis.syntax.functions import DATES, TEXT
from dpsql.sql.trees import Expr, called

_FREE = (exp.Column, exp.Literal, exp.Alias, exp.Identifier, exp.DataType, exp.Placeholder)


def cost(tree: Expr, width: Callable[[exp.Column], float]) -> tuple[float, float]:
    """Its operations, and the characters that they pass over."""
    found = own_nodes(tree)
    widest = max((width(node) for node in found if isinstance(node, exp.Column)), default=0)
    operations = sum(20 if called(n) in DATES else not isinstance(n, _FREE) for n in found)
    texts = sum(called(n) in TEXT or isinstance(n, exp.Like | exp.DPipe) for n in found)
    return operations, 6 * texts * max(widest, 16)


def own_nodes(tree: Expr) -> list[Expr]:
    """Its nodes, down to each subquery and no further."""
    found = [tree]
    for node in found:  # it grows
        if not isinstance(node, exp.Query | exp.Column):
            found += node.iter_expressions()
    return found
