"""The SQL for one level of a search for quantiles."""

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Operand
from dpsql.mechanisms import radius
from dpsql.mechanisms.quantiles import Tree
from dpsql.mechanisms.tally import Tally
from dpsql.rewrite import rows
from dpsql.rewrite.rows import GROUP, PERSON, grouped, slot, with_steps
from dpsql.sql.trees import Expr, call, cast, fill, named, select, template

WINDOWS = "windows"  # comes with the query: `probe`, `group_id`, `start` and `upper`

_MARK = exp.column("mark")
_BUCKET = f"""CASE WHEN $rings THEN sign($mark - start)
        * CAST(ceil({radius.RINGS_PER_OCTAVE} * log2(abs($mark - start) + 1)) AS BIGINT)
    WHEN $mark < start THEN -1
    ELSE least((CAST($mark AS BIGINT) - start) // $width, $buckets) END"""


def histogram(aggregation: Aggregation, n: int, tally: Tally, operand: Operand) -> Expr:
    """The weight in each bucket of each probe's window in each group, and below and above it.

    A row weighs what it does in the tally's count. So, for each probe, a person adds at most the
    tally's limit in all. For MIN and MAX only a person's extreme row in each group is weighed.
    For an interval, the buckets are instead the rings around `start`.
    """
    x = exp.column("value")
    on_ruler = template("$x * $density", x=rows.number(operand))
    mark = template(rows.CLIP, x=x, low=template("$first"), high=template("$last"))
    steps = {
        "input": rows.input_rows(aggregation, {x.name: on_ruler}),
        "clipped": rows.placed(aggregation, [named(mark, _MARK.name)]),
    }
    ends: list[Expr] = [_MARK.copy()]
    mark = _MARK
    if tally.shape.of_people:
        ends = [named(call(end, _MARK), f"{end}_mark") for end in ("min", "max")]
        mark = template("CASE WHEN upper THEN max_mark ELSE min_mark END")
    marked = select([*rows.whose(aggregation), GROUP.copy(), *ends], "clipped")
    marked = marked.where(template("NOT mark IS NULL"))
    steps["marked"] = grouped(marked) if tally.shape.of_people else marked

    row = cast(slot("row", n), "BIGINT")
    down = template(rows.SCALE_DOWN, term=row, total=exp.column("total"), limit=slot("limit", n))
    weight = named(call("sum", down if tally.scaled else row), "weight")
    bucket = named(template(_BUCKET, mark=mark), "bucket")
    query = grouped(select([exp.column("probe"), GROUP.copy(), bucket, weight], "marked"))
    if not tally.scaled:
        return with_steps(query.join(WINDOWS, using=[GROUP.name]), **steps)
    total = call("sum", row)
    heavy = select([PERSON.copy(), named(total, "total")], "marked").group_by("person")
    steps["heavy"] = heavy.having(exp.GT(this=total, expression=slot("limit", n)))
    query = query.join("heavy", using=["person"], join_type="left")
    query = query.join(WINDOWS, using=[GROUP.name])
    return rows.read_once(with_steps(query, **steps), "marked", "heavy", shared=True)


def at_level(sql: Expr, tree: Tree, level: int, *, rings: bool = False) -> Expr:
    """Fill in the `$names` of the ruler and of a level's buckets."""
    ruler = {"density": float(1 / tree.ruler.step), "first": tree.ruler.first}
    buckets = {"last": tree.ruler.last, "width": tree.width(level), "buckets": tree.buckets}
    return fill(sql, {**ruler, **buckets, "rings": rings})
