"""Split a query's cost among its noisy tables, in exact fractions that add up to it."""

from fractions import Fraction

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation
from dpsql.analysis.analyse import Analysis
from dpsql.privacy.accounting import Cost, exact
from dpsql.rewrite.intervals import add_intervals
from dpsql.rewrite.plan import Input, Plan
from dpsql.rewrite.rows import input_rows
from dpsql.rewrite.tables import noisy_table, selects_groups
from dpsql.sql.trees import Expr, column, columns_in, named, select
from dpsql.sql.views import Views, names_in, sources_in, with_views


def plan(analysis: Analysis, offer: Cost) -> Plan:
    """The plan for a query that may spend `offer`. Its δ is spent only to select groups."""
    aggregations, views = analysis.aggregations, analysis.views
    weights = [max(1, len({a.operand for a in each.aggregates})) for each in aggregations]
    selecting = sum(map(selects_groups, aggregations))
    delta = exact(offer.delta) / max(1, selecting)
    tables = tuple(
        noisy_table(each, exact(offer.epsilon) * Fraction(weight, sum(weights)), delta)
        for each, weight in zip(aggregations, weights, strict=True)
    )
    labels = {(each.name, a.field.name): a.label for each in aggregations for a in each.aggregates}
    values = {(t.name, each.field.name): each.has_interval for t in tables for each in t.outputs}
    release, shown = add_intervals(analysis.query, views, values)
    return Plan(
        cost=Cost(offer.epsilon if tables else 0.0, offer.delta if selecting else 0.0),
        sources=tuple(
            dict.fromkeys(n for each in aggregations for n in sources_in(each.source.rows))
        ),
        tables=tables,
        inputs={each.name: _input(each, views) for each in aggregations},
        release=release,
        names=analysis.names,
        with_intervals=tuple(shown),
        unseen={value: label for value, label in labels.items() if value not in shown.values()},
        notes=analysis.notes,
    )


def _input(aggregation: Aggregation, views: Views) -> Input:
    operands = [part for each in aggregation.aggregates for part in each.operand.parts]
    values = [tree for each in operands for tree in (each.value, each.distinct) if tree]
    rows = input_rows(aggregation, {f"value_{n}": value for n, value in enumerate(values)})
    used, handed = columns_in([rows]), {}
    for name in names_in(rows):
        aliases = {t.alias for t in rows.find_all(exp.Table) if t.name == name and not t.db}
        wanted = dict.fromkeys(c.name for c in used if c.text("table") in aliases)
        items: list[Expr] = [column(each) for each in wanted] or [named(exp.Null(), "nothing")]
        handed[name] = with_views(select(items, name), views)
    return Input(rows, handed)
