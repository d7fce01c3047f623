"""Split a query's cost among its noisy tables, in exact fractions that add up to it."""

from collections.abc import Iterator
from fractions import Fraction

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation
from dpsql.analysis.analyse import Analysis
from dpsql.privacy.accounting import Cost, exact
from dpsql.rewrite.intervals import add_intervals
from dpsql.rewrite.plan import Plan
from dpsql.rewrite.tables import noisy_table, selects_groups
from dpsql.sql.trees import Expr, column, columns_in, select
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
        inputs={each.name: dict(_inputs(each, views)) for each in aggregations},
        release=release,
        names=analysis.names,
        with_intervals=tuple(shown),
        unseen={value: label for value, label in labels.items() if value not in shown.values()},
        notes=analysis.notes,
    )


def _inputs(aggregation: Aggregation, views: Views) -> Iterator[tuple[str, Expr]]:
    """A query for each view and noisy table that a measurement reads, with the columns it needs."""
    rows = aggregation.source.rows
    trees = [rows, *(key.value for key in aggregation.keys)]
    operands = [part for each in aggregation.aggregates for part in each.operand.parts]
    used = columns_in([*trees, *(tree for o in operands for tree in (o.value, o.distinct) if tree)])
    for name in names_in(rows):
        aliases = {
            table.alias for table in rows.find_all(exp.Table) if table.name == name and not table.db
        }
        wanted = dict.fromkeys(c.name for c in used if c.text("table") in aliases)
        items: list[Expr] = [column(each) for each in wanted] or [exp.alias_(exp.Null(), "nothing")]
        yield name, with_views(select(items, name), views)
