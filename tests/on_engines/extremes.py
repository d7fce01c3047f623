"""A table of usual and extreme values, and what a query makes of each row on an engine.

Each type has two columns, such as `int` and `int2`. The usual rows hold every pair of the usual
values, and the others every pair of the extreme ones. A person has every value of the first column.
"""

import math
from contextlib import contextmanager

from analysis.extremes.neighbours import Neighbours
from support import build, one_table

from dpsql.sql.keys import as_text
from dpsql.sql.trees import aliased, column, select

SIDE = 11
_FAR = "infinity|-infinity|0001-01-01|9999-12-31 23:59:59.999999|10000-01-01|4000-01-01 (BC)"
_STAMPS = (
    "2020-02-29 01:02:03|1969-12-31 23:59:59.5|2025-01-31|2024-12-30 12:00|2025-03-30 01:30"
    "|2021-01-03 18:30:15.123456|2025-10-26 04:30|2000-01-01|1985-07-04 09:00|2100-03-01 23:59"
)
# The name of each type's columns, the type, its usual values and its extreme ones.
COLUMNS = {
    "flag": ("BOOLEAN", "true|false", "true|false"),
    "small": ("SMALLINT", "0|1|-1|2|3|-7|12|25|100|-250", "32767|-32768|0|-1|1|200"),
    "int": ("INTEGER", "0|1|-1|2|3|-7|12|25|1999|-45", f"{2**31 - 1}|{-(2**31)}|0|-1|1|65536|9999"),
    "big": (
        "BIGINT",
        "0|1|-1|2|5|-8|31|1024|86400|-3000",
        f"{2**63 - 1}|{-(2**63)}|0|-1|1|{2**32}|{-(2**32)}|{2**53 + 1}|3000000|-700000",
    ),
    "money": (
        "DECIMAL(12, 2)",
        "0|1|-1|2.5|-2.5|0.05|3.45|99.99|-1234.56|7",
        "9999999999.99|-9999999999.99|0.01|-0.01|0|1",
    ),
    "wide": (
        "DECIMAL(38, 10)",
        "0|1|-1|0.5|-1.5|0.0000000001|3.1415926536|100|-20.25|7",
        f"{'9' * 28}.{'9' * 10}|-{'9' * 28}.{'9' * 10}|0.0000000001|0|-1|2|{10**19}",
    ),
    "real": (
        "FLOAT",
        "0|1|-1|2.5|-3.5|0.125|100|7|-0.25|12",
        "nan|inf|-inf|3.4e38|-3.4e38|1e-45|0|2",
    ),
    "x": (
        "DOUBLE",
        "0|1|-1|2.5|-3.5|0.1|8|1234.5678|-0.75|1e-5",
        "nan|inf|-inf|1.7976931348623157e308|-1.7e308|5e-324|-0.0|1e-200|9.3e18|-2.5",
    ),
    "word": (
        "VARCHAR",
        "|a|B|ab|a,b,,c| Hello World |Zürich|東京 1|100%_|it's",
        f"\\|(|\\\\%|a\nb|a\n|😀\ufffd|\uff5e|{'ab' * 2000}|${{x}}|\u00a0a\t",
    ),
    "numeral": (
        "VARCHAR",
        "1|-12| 7 |2.5|-0.5|1e3|+4|n/a||.5",
        f"-1e999|1e-999|NaN|-inf|{'9' * 50}|{2**63}|1e2147483647|\u0663|1.|1 2",
    ),
    "written": (
        "VARCHAR",
        "2020-02-29|2021-02-29|2025-1-5|2025/03/04|2025-04-31|2024-12-30T12:00:01.25Z|soon"
        "|1999-12-31 23:59:00.0123456789 UTC|true|No",
        "0000-01-01|9999-12-31 23:59:59.9999999|2020-13-45|1900-02-29|2000-02-29 24:00:00"
        f"|2020-01-01 10:00:00 Mars/Olympus|2020-01-01 10:00:00+99|{'f' * 32}|{'g' * 32}|now",
    ),
    "day": ("DATE", _STAMPS, f"{_FAR}|5874897-12-31|2020-02-29"),
    "stamp": ("TIMESTAMP", _STAMPS, f"{_FAR}|294246-12-31|2020-02-29 01:02:03"),
    "zoned": ("TIMESTAMPTZ", _STAMPS, f"{_FAR}|294246-12-31|2020-02-29 01:02:03"),
}


def rows():
    items = []
    for name, (type_, *texts) in COLUMNS.items():
        usual, extreme = (_listed(each.split("|"), type_) for each in texts)
        for ending, place in (("", "n"), ("2", f"n // {SIDE}")):
            picked = (f"{each}[1 + {place} % {SIDE} % len({each})]" for each in (usual, extreme))
            items.append(
                'CASE WHEN usual THEN {} ELSE {} END AS "{}"'.format(*picked, name + ending)
            )
    numbered = f"SELECT n, n // {SIDE} AS id, n < {SIDE**2} AS usual FROM range({2 * SIDE**2}) t(n)"
    return f"SELECT *, {', '.join(items)} FROM ({numbered})"


@contextmanager
def worlds(folder, server):
    """The table on the engine, and on DuckDB."""
    there, here = (
        build(folder / name, {"t": rows()}, one_table('unit = "id"'), server=where)
        for name, where in (("there", server), ("here", None))
    )
    with there.con, here.con:
        yield there, here


@contextmanager
def neighbours(folder, server):
    """The table on the engine, with its rows and without them."""
    full, empty = (
        build(folder / name, {"t": rows() + cut}, one_table('unit = "id"'), server=server)
        for name, cut in (("full", ""), ("empty", " LIMIT 0"))
    )
    types = {f'"{name}"': type_ for name, (type_, *_) in COLUMNS.items()} | {"zoned": "TIMESTAMP"}
    with full.con, empty.con:
        yield Neighbours(full, empty, types, is_translated=True)


def results(world, items, rest):
    """For each row of `SELECT items rest`, by its `n`, the text of each item."""
    query = f"SELECT {', '.join(f'{item} AS v{i}' for i, item in enumerate(items))}, {rest}"
    types = [str(each) for each in world.plain.sql(query).types]
    (input_,) = world.plan(f"SELECT COUNT(*) FROM ({query})").inputs.values()
    private = input_.rows.args["from_"].this.this
    texts = [as_text(column(f"v{i}", "r"), type_) for i, type_ in enumerate(types[:-1])]
    tree = select([column("n", "r"), *texts], aliased(private, "r"))
    tree.set("with_", input_.rows.copy().args.get("with_"))  # the steps that costly rows read
    assert not input_.handed
    world.curator._engine.bind(tree)
    return types[:-1], {n: texts for n, *texts in world.measure(tree)}


def agree(got, wanted, type_, *, lenient):
    """An extreme double may count as infinite or 0, and an extreme moment or numeral as NULL."""
    if got == wanted or (lenient and got is None):
        return True
    if got is None or type_ not in ("DOUBLE", "FLOAT"):
        return False
    if lenient and (
        not math.isfinite(float(got)) or not float(got) or not math.isfinite(float(wanted or "nan"))
    ):
        return True
    if wanted is None or math.isnan(float(wanted)):
        return wanted is not None and math.isnan(float(got))
    return math.isclose(
        float(got), float(wanted), rel_tol=1e-6 if type_ == "FLOAT" else 1e-12, abs_tol=1e-12
    )


def _listed(texts, type_):
    assert len(texts) < SIDE
    values = ["'" + text.replace("'", "''") + "'" for text in texts]
    return f"[{', '.join(f'CAST({value} AS {type_})' for value in [*values, 'NULL'])}]"
