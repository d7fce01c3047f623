"""Carry intervals through the analyst's arithmetic, subqueries and UNION ALL.

    SELECT round(100 * value_1)  →  SELECT ..., round(100 * value_1_low), round(100 * value_1_high)

That is right where a column is a monotone function of one noisy value. Others get no interval.
"""

from collections.abc import Mapping

from sqlglot import exp

from dpsql.analysis.syntax.functions import SKIP_NULLS
from dpsql.rewrite.plan import Value
from dpsql.rewrite.steps import interval_ends
from dpsql.sql.trees import Expr, called, column, named, renamed, template
from dpsql.sql.views import Views, with_views

_MONOTONE = {"try", "round", "floor", "ceil", "ceiling", "trunc", "sqrt", "cbrt", "exp", "ln"}
_MONOTONE |= {"log2", "log10", "coalesce", "ifnull", "least", "greatest"}

# The noisy columns of a table, each with the value whose interval it carries, if it does.
_Noisy = dict[str, Value | None]


def add_intervals(
    query: Expr, views: Views, values: Mapping[Value, bool]
) -> tuple[Expr, dict[int, Value]]:
    """The query with two more columns for each that has an interval, and their positions."""
    if not values:
        return with_views(query, views), {}
    known: dict[str, _Noisy] = {}
    for (table, name), has_interval in values.items():
        known.setdefault(table, {})[name] = (table, name) if has_interval else None
    views, query = {name: view.copy() for name, view in views.items()}, query.copy()
    for name, view in views.items():
        known[name] = _extend(view, known)
    names = _names(query)
    found = _extend(query, known)
    shown = {i: value for i, name in enumerate(names) if (value := found.get(name))}
    return with_views(query, views), shown


def _extend(query: Expr, known: Mapping[str, _Noisy]) -> _Noisy:
    """Add the ends of its columns to a query, in place."""
    arms = _arms(query)
    names = _names(query)
    found = [_noisy_items(arm, known) for arm in arms]
    plain = all(isinstance(node, exp.Select) or _only_adds(node) for node in _tree(query))
    noisy: _Noisy = {}
    for i, name in enumerate(names):
        if not (sources := [each[i] for each in found if i in each]):
            continue
        noisy[name] = next((source[1] for source in sources if source and plain), None)
        for end in range(2) if noisy[name] else ():
            for arm, each in zip(arms, found, strict=True):
                value: Expr = exp.Null()
                if source := each.get(i):
                    old = source[0]
                    new = column(interval_ends(old.name)[end], old.text("table") or None)
                    value = renamed(arm.expressions[i].unalias(), {old: new})
                    if any(called(node) in SKIP_NULLS for node in value.walk()):
                        value = template("CASE WHEN NOT $end IS NULL THEN $x END", end=new, x=value)
                arm.append("expressions", named(value, interval_ends(name)[end], quoted=True))
    return noisy


def _noisy_items(query: Expr, known: Mapping[str, _Noisy]) -> dict[int, tuple[Expr, Value] | None]:
    """For each item with noise in it, the column whose interval it can follow."""
    sources = [
        clause.this for clause in (query.args.get("from_"), *query.args.get("joins", ())) if clause
    ]
    tables: dict[str, _Noisy] = {}
    for source in sources:
        if isinstance(source, exp.Table):
            tables[source.alias] = {} if source.db else known.get(source.name, {})
        elif source.alias and isinstance(source.this, exp.Query):
            tables[source.alias] = _extend(source.this, known)
        else:  # a join in parentheses
            tables |= {
                t.alias: known.get(t.name, {}) for t in source.find_all(exp.Table) if not t.db
            }
    keeps_rows = not query.args.get("distinct") and not query.args.get("group")
    items: dict[int, tuple[Expr, Value] | None] = {}
    for i, item in enumerate(query.expressions):
        noisy = [c for c in item.find_all(exp.Column) if c.name in tables.get(c.table, ())]
        if noisy or item.find(exp.Query):
            value = tables[noisy[0].table][noisy[0].name] if len(noisy) == 1 else None
            follows = value and keeps_rows and _rises_or_falls(noisy[0], item.unalias())
            items[i] = (noisy[0], value) if value and follows else None
    return items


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
        case exp.Anonymous(this="any_value", parent=exp.If() as branch):
            return branch.parent is root  # the only row of a scalar subquery
        case _:
            monotone = called(parent) in _MONOTONE and node.index == 0
    return monotone and _rises_or_falls(parent, root)


def _tree(query: Expr) -> list[Expr]:
    if not isinstance(query, exp.SetOperation):
        return [query]
    return [query, *_tree(query.this), *_tree(query.expression)]


def _arms(query: Expr) -> list[Expr]:
    return [node for node in _tree(query) if not isinstance(node, exp.SetOperation)]


def _names(query: Expr) -> list[str]:
    return [item.alias_or_name for item in _arms(query)[0].expressions]


def _only_adds(node: Expr) -> bool:
    return isinstance(node, exp.Union) and not node.args.get("distinct")
