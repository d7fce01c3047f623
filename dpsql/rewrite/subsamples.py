"""The SQL that splits each group's people into buckets, and computes a statistic in each."""

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Operand
from dpsql.mechanisms.subsamples import LARGEST
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic
from dpsql.rewrite import rows
from dpsql.rewrite.rows import GROUP, PERSON, grouped, with_steps
from dpsql.sql.trees import Expr, call, fill, named, select, template
from dpsql.sql.views import serial

SPLITS = "splits"  # comes with the query: `group_id` and `buckets`

_VALUE = exp.column("value")
_CLIP = """CASE WHEN isnan($x) THEN NULL WHEN $x >= $high THEN $high WHEN $x <= $low THEN $low
    ELSE $x END"""


def bucket_values(aggregation: Aggregation, operand: Operand) -> Expr:
    """A group and a finite value for each bucket that has one.

    A person is kept in `$groups` groups at most, and is in one bucket of each. Both are drawn by
    a hash under a fresh secret key, so the others' draws are alike with or without that person,
    even where a person is only a row's number. A bucket's value is computed from its sorted rows,
    so depends on no other bucket, and inside TRY, so cannot fail.
    """
    ends = operand.values.within(Range(-LARGEST, LARGEST))
    value = template(_CLIP, x=_VALUE, low=float(ends.low), high=float(ends.high))
    number = {} if aggregation.source.person else {PERSON.name: serial()}
    present = select([PERSON.copy(), GROUP.copy(), _VALUE.copy()], "clipped")
    bucket = exp.Mod(this=_draw("bucket"), expression=template("CAST(buckets AS UBIGINT)"))
    dealt = select([PERSON.copy(), GROUP.copy(), named(bucket, "bucket")], "members")
    dealt = dealt.join(SPLITS, using=[GROUP.name])
    if aggregation.source.person and aggregation.keys:
        order = exp.Order(expressions=[_draw("group"), GROUP.copy()])
        place = exp.Window(this=call("row_number"), partition_by=[PERSON.copy()], order=order)
        dealt = dealt.qualify(exp.LTE(this=place, expression=template("$groups")))
    in_order = named(call("list_sort", call("list", _VALUE)), "sorted")
    filled = select([GROUP.copy(), exp.column("bucket"), in_order], "present")
    result = call("try", call("list_aggregate", exp.column("sorted"), template("$statistic")))
    query = with_steps(
        select([GROUP.copy(), _VALUE.copy()], "computed").where(call("isfinite", _VALUE)),
        input=rows.input_rows(aggregation, {**number, _VALUE.name: rows.number(operand)}),
        clipped=rows.placed(aggregation, [*map(exp.column, number), named(value, _VALUE.name)]),
        present=present.where(template("NOT $x IS NULL", x=_VALUE)),
        members=select([PERSON.copy(), GROUP.copy()], "present").distinct(),
        dealt=dealt,
        filled=grouped(filled.join("dealt", using=[PERSON.name, GROUP.name])),
        computed=select([GROUP.copy(), named(result, _VALUE.name)], "filled"),
    )
    return rows.read_once(query, "present")


def split_by(key: str, sql: Expr, statistic: Statistic, groups: int) -> Expr:
    """Fill in the `$names`. The key must be used once and never shown."""
    return fill(sql, {"key": key, "statistic": statistic.name.lower(), "groups": groups})


def _draw(purpose: str) -> Expr:
    """`hash` gives all spellings of a person one text, and cannot fail as a cast could."""
    parts = (template("$key"), exp.Literal.string(purpose), call("hash", PERSON), GROUP)
    return call("md5_number_lower", call("concat_ws", exp.Literal.string(" "), *parts))
