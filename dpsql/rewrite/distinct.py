"""The SQL for a tally of DISTINCT values. Each person offers a few, and their union is tallied."""

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Operand
from dpsql.mechanisms.tally import Shape
from dpsql.rewrite import rows, terms
from dpsql.rewrite.rows import GROUP, grouped, slot, with_steps
from dpsql.sql.trees import Expr, call, named, select, template

_ITEM = exp.column("item")


def limits(aggregation: Aggregation, n: int, shape: Shape, operand: Operand) -> Expr:
    """How many people have their number of (group, value) pairs in each bin."""
    people = select([template("COUNT(*) AS pairs")], "held").group_by("person")
    held = _held(aggregation, n, shape, operand)
    return with_steps(rows.histograms({n: ("pairs", "pairs")}), **held, people=people)


def totals(aggregation: Aggregation, n: int, shape: Shape, operand: Operand) -> Expr:
    """The sum of each term over each group's offered values.

    What a person offers depends on their own rows alone, so they add at most `$rows` pairs to the
    union and take none away.
    """
    pair = [GROUP.copy(), _ITEM.copy(), exp.column(f"steps_{n}")]
    offered = select(pair, "held")
    if aggregation.source.person:
        offered = offered.qualify(rows.first_few(aggregation.source, pair, slot("rows", n)))
    sums = (named(call("sum", term), name) for name, term in terms.terms(n, shape).items())
    return with_steps(
        grouped(select([GROUP.copy(), *sums], "pooled")),
        **_held(aggregation, n, shape, operand),
        offered=offered,
        pooled=select([exp.Star()], "offered").distinct(),
    )


def _held(
    aggregation: Aggregation, n: int, shape: Shape, operand: Operand
) -> dict[str, exp.Select]:
    """The steps from private rows to `held`: each person's pairs, once each."""
    assert operand.distinct is not None
    values = terms.values(n, shape, operand) | {_ITEM.name: operand.distinct}
    present = template("NOT $steps IS NULL", steps=exp.column(f"steps_{n}"))
    return {
        "input": rows.input_rows(aggregation, values),
        "clipped": rows.placed(aggregation, [_ITEM.copy(), *terms.clipped(n, shape)]),
        "held": select([exp.Star()], "clipped").where(present).distinct(),
    }
