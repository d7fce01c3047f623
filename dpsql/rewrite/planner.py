"""Split a query's cost among its noisy tables, in exact fractions that add up to it."""

from collections.abc import Sequence
from fractions import Fraction

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Work
from dpsql.analysis.analyse import Analysis
from dpsql.mechanisms.gaussian import has_many_cells
from dpsql.mechanisms.partitions import selects_groups
from dpsql.mechanisms.rates import Concentrated, Converted
from dpsql.mechanisms.table import NoisyTable
from dpsql.policy.schema import Schema
from dpsql.privacy.accounting import Accounting, Cost, exact
from dpsql.rewrite.caveats import caveats
from dpsql.rewrite.intervals.release import add_traces
from dpsql.rewrite.plan import Input, Plan
from dpsql.rewrite.tables import noisy_table
from dpsql.sql.trees import Expr, column, columns_in, named, select
from dpsql.sql.views import Views, names_in, sources_in, with_views

_SELECTION_WEIGHT = 3  # its claim on δ, where that of Gaussian noise is 1


def plan(
    analysis: Analysis,
    requested: Cost,
    schema: Schema,
    accounting: Accounting,
    keeps_steps: bool = True,
) -> Plan:
    """The plan for a query that may spend `requested`. Its δ is spent only where it is used."""
    aggregations, views = analysis.aggregations, analysis.views
    tables = _tables(aggregations, requested, schema, accounting, keeps_steps)
    selecting = any(table.groups is None for table in tables)
    release, traced = add_traces(analysis.query, views, tables)
    return Plan(
        cost=Cost(requested.epsilon if tables else 0.0, requested.delta if selecting else 0.0),
        late_delta=requested.delta
        if not selecting and any(t.may_use_delta for t in tables)
        else 0.0,
        sources=tuple(
            dict.fromkeys(n for each in aggregations for n in sources_in(each.source.rows))
        ),
        tables=tables,
        inputs={
            t.name: _input(t.rows.sql, views, a.source.work)
            for a, t in zip(aggregations, tables, strict=True)
        },
        release=release,
        names=analysis.names,
        with_intervals=traced,
        notes=(*analysis.notes, *caveats(analysis, tables)),
    )


def _tables(
    aggregations: Sequence[Aggregation],
    requested: Cost,
    schema: Schema,
    accounting: Accounting,
    keeps_steps: bool,
) -> tuple[NoisyTable, ...]:
    epsilon, concentrated = exact(requested.epsilon), accounting is Accounting.ZCDP
    weights = [max(1, len({a.operand for a in each.aggregates})) for each in aggregations]
    wide = [not concentrated and requested.delta > 0 and has_many_cells(a) for a in aggregations]
    claims = _SELECTION_WEIGHT * sum(map(selects_groups, aggregations)) + sum(wide)
    delta = exact(requested.delta) / max(1, claims)
    return tuple(
        noisy_table(
            each,
            epsilon * Fraction(weight, sum(weights)),
            delta * _SELECTION_WEIGHT,
            schema,
            Concentrated(epsilon) if concentrated else Converted(delta) if is_wide else None,
            keeps_steps,
        )
        for each, weight, is_wide in zip(aggregations, weights, wide, strict=True)
    )


def _input(rows: exp.Select, views: Views, work: Work) -> Input:
    used, handed = columns_in([rows]), {}
    steps = {step.alias for step in rows.ctes}
    for name in (name for name in names_in(rows) if name not in steps):
        aliases = {t.alias for t in rows.find_all(exp.Table) if t.name == name and not t.db}
        wanted = dict.fromkeys(c.name for c in used if c.text("table") in aliases)
        items: list[Expr] = [column(each) for each in wanted] or [named(exp.Null(), "nothing")]
        handed[name] = with_views(select(items, name), views)
    return Input(rows, handed, work)
