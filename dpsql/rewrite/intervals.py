"""Carry intervals through the analyst's arithmetic.

    SELECT round(100 * value_1)  →  SELECT ..., round(100 * value_1_low), round(100 * value_1_high)

That is right where a column is a monotone function of one noisy value. Others get no interval.
"""

from collections.abc import Collection

from sqlglot import exp

from dpsql.rewrite.steps import interval_ends
from dpsql.sql.trees import Expr, called, substitute

_MONOTONE = {"try", "round", "floor", "ceil", "ceiling", "trunc", "sqrt", "cbrt", "exp", "ln"}
_MONOTONE |= {"log2", "log10", "coalesce", "ifnull", "least", "greatest"}


def add_intervals(query: exp.Select, values: Collection[str]) -> tuple[Expr, tuple[int, ...]]:
    """The query with two more columns for each that has an interval, and their positions."""
    if query.args.get("distinct"):  # more columns would make more rows
        return query, ()
    positions, ends = [], []
    for position, item in enumerate(query.expressions):
        noisy = [column for column in item.find_all(exp.Column) if column.name in values]
        if len(noisy) == 1 and _rises_or_falls(noisy[0], item):
            positions.append(position)
            ends += [_renamed(item, noisy[0].name, end) for end in interval_ends(noisy[0].name)]
    return query.select(*ends), tuple(positions)


def _rises_or_falls(node: Expr, root: Expr) -> bool:
    if node is root or (parent := node.parent) is None:
        return True
    match parent:
        case exp.Add() | exp.Sub() | exp.Mul() | exp.Neg():
            monotone = True
        case exp.Div() | exp.IntDiv():
            monotone = node.arg_key == "this"
        case exp.Cast():
            monotone = parent.to.is_type(*exp.DataType.NUMERIC_TYPES)
        case _:
            monotone = called(parent) in _MONOTONE and node.index == 0
    return monotone and _rises_or_falls(parent, root)


def _renamed(tree: Expr, old: str, new: str) -> Expr:
    return substitute(tree, lambda node: exp.column(new) if node == exp.column(old) else None)
