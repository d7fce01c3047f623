"""Plan a noisy table: each mechanism in turn takes what it serves, with its share of the cost."""

from fractions import Fraction

from dpsql.analysis.aggregation import LEFT_OUT, Aggregation
from dpsql.errors import InternalError
from dpsql.kernel.rows import Rows
from dpsql.mechanisms import (
    bounds,
    gaussian,
    left_out,
    partitions,
    quantiles,
    quantities,
    subsamples,
    sums,
    top_k,
)
from dpsql.mechanisms.draft import Draft
from dpsql.mechanisms.quantities import counts_rows
from dpsql.mechanisms.rates import Rate
from dpsql.mechanisms.table import NoisyTable, Output
from dpsql.policy.schema import Schema

# In the order in which they run. `quantities` takes all the aggregates and ε that are left.
PLANNERS = (
    left_out.plan,
    partitions.plan,
    top_k.plan,
    quantities.plan,
    bounds.plan,
    gaussian.plan,
    sums.plan,
    quantiles.plan,
    subsamples.plan,
)


def noisy_table(
    aggregation: Aggregation,
    epsilon: Fraction,
    delta: Fraction,
    schema: Schema,
    rate: Rate | None = None,
    keeps_steps: bool = True,
) -> NoisyTable:
    """`delta` is for partition selection. Without a `rate` the noise cannot be Gaussian."""
    written = aggregation.aggregates
    if aggregation.sets is not None and not all(each.adds_up for each in written):
        raise InternalError("Totals were asked of an aggregate that does not add up.")
    rows, groups = _rows(aggregation, schema), partitions.public_groups(aggregation)
    draft = Draft(aggregation, rows, groups, list(written), epsilon, delta, rate, keeps_steps)
    for plan in PLANNERS:
        plan(draft)
    outputs = (
        Output(
            a.field, a.statistic, draft.served[a], a.quantile, a.swapped, a.label, counts_rows(a)
        )
        for a in written
        if a in draft.served
    )
    return NoisyTable(
        aggregation.name,
        rows,
        groups,
        draft.quantities,
        tuple(draft.mechanisms),
        tuple(outputs),
        aggregation.sets,
        draft.ranked,
        frozenset(draft.estimated),
        draft.may_use_delta,
    )


def _rows(aggregation: Aggregation, schema: Schema) -> Rows:
    source = aggregation.source
    operands = [part for each in aggregation.aggregates for part in each.operand.parts]
    return Rows(
        schema,
        source.rows,
        source.person,
        {key.field: key.value for key in aggregation.keys},
        tuple(tree for each in operands for tree in (each.value, each.distinct) if tree),
        source.anonymous,
        LEFT_OUT if source.work.leaves_out else None,
    )
