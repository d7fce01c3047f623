"""A form for each primitive that PostgreSQL cannot fail on.

It fails where an integer overflows, where a double overflows, underflows or is divided by 0, where
a moment leaves its range, and on a bad cast. CASE evaluates only the branch that it takes, but a
subquery in a branch may be evaluated beforehand. So none here relies on a CASE around it.
"""

import math
from fractions import Fraction
from functools import partial

from dpsql.engines.postgres.types import INTEGERS, type_for
from dpsql.engines.translation.dialect import Form, Use
from dpsql.engines.translation.values import DAY, Value, extent, is_exact, numeral
from dpsql.sql.types import Kind, kind

_INFINITY, _NAN = "float8 'Infinity'", "float8 'NaN'"


def _double(number: float) -> str:
    return f"float8 '{number!r}'"


def _within(sql: str, type_: str) -> str:
    """NULL outside the type. The number is written once."""
    values = extent(type_)
    step = Fraction(1, 10**values.scale)
    low, high = (numeral(end, values.scale) for end in (values.low - step, values.high + step))
    return f"nullif(nullif(least(greatest({sql}, {low}), {high}), {low}), {high})"


def _exactly(text: str, use: Use) -> str:
    held = type_for(use.type)
    if use.reach:
        fits = INTEGERS["bigint"].holds(use.reach) and held in ("smallint", "integer")
        held = "bigint" if fits else "numeric"
    if text == "quotient":
        text = "div($0, nullif($1, 0))" if held == "numeric" else "$0 / nullif($1, 0)"
    sql = text.replace("$0", f"CAST($0 AS {held})").replace("$1", f"CAST($1 AS {held})")
    return _within(sql, use.type) if use.reach else sql


def _narrowed(use: Use, value: str = "$0") -> str:
    is_whole = value == "$0" and type_for(use.arguments[0].type) in INTEGERS
    if is_whole and kind(use.type) is Kind.INTEGER:
        return _within(value, use.type)
    return _within(f"round(CAST({value} AS numeric), {extent(use.type).scale})", use.type)


def _double_to_exact(use: Use) -> str:
    if use.type == "BIGINT":
        return f"CASE WHEN $0 >= {_double(-(2.0**63))} AND $0 < {_double(2.0**63)} THEN $0 END"
    # A cast to numeric keeps 15 digits. The shortest text has all that the double has.
    text = "CAST(round($0) AS text)" if kind(use.type) is Kind.INTEGER else "CAST($0 AS text)"
    if type_for(use.type) in INTEGERS:
        return _within("CASE WHEN abs($0) < 1e18 THEN CAST($0 AS bigint) END", use.type)
    return _narrowed(use, text)


def _to_double(sql: str) -> str:
    """Of a numeric."""
    return f"""(SELECT CASE WHEN abs(n) > 1.7976931348623157e308 THEN sign(n) * {_INFINITY}
        WHEN abs(n) < 5e-324 THEN 0 ELSE CAST(n AS float8) END
        FROM (SELECT {sql} AS n OFFSET 0) AS x)"""


def _tamed(slot: str, low: float, high: float) -> str:
    """The double, or an infinity or a zero of its sign if it is outside these sizes."""
    tiny = f" WHEN abs({slot}) < {_double(low)} THEN {slot} * 0" if low else ""
    return (
        f"CASE WHEN abs({slot}) > {_double(high)} THEN {slot} * {_INFINITY}{tiny} ELSE {slot} END"
    )


def _sum(sign: str, use: Use) -> str:
    if min(value.digits for value in use.arguments) < 290:  # too small to change the largest double
        return f"$0 {sign} $1"
    return f"{_tamed('$0', 0, 8e307)} {sign} {_tamed('$1', 0, 8e307)}"


def _factors(use: Use, power: int) -> list[str]:
    """The arguments, such that the first times this power of the second is a double."""
    slots, digits = ["$0", "$1"], [value.digits for value in use.arguments]
    if sum(digits) <= 307:
        return slots
    known = [i for i, value in enumerate(use.arguments) if value.text and digits[i] < math.inf]
    tame = known[-1] if known else digits.index(min(digits))
    if known and (text := use.arguments[tame].text):
        size = power * math.log10(abs(float(text)) or 1)
        least, most = (-308.25, 322) if (tame, power) == (0, -1) else (-322, 308.25)
        low, high = (10 ** min(end - size, 308.25) for end in (least, most))
    elif digits[tame] <= 153:
        low, high = 10 ** (digits[tame] - 307), 10 ** (307 - digits[tame])
    else:
        return [_tamed(slot, 1e-153, 1e153) for slot in slots]
    slots[1 - tame] = _tamed(slots[1 - tame], low, high)
    return slots


def _over(use: Use) -> str:
    (a, b), divisor = _factors(use, -1), use.arguments[1]
    if divisor.text and float(divisor.text) and b == "$1":
        return f"{a} / $1"
    sign = f"sign(atan2({b}, -1))"  # of a zero
    return f"CASE WHEN {b} = 0 THEN $0 * {_INFINITY} * {sign} ELSE {a} / {b} END"


def _logarithm(sql: str) -> str:
    return f"CASE WHEN $0 > 0 THEN {sql} WHEN $0 = 0 THEN -{_INFINITY} WHEN $0 < 0 THEN {_NAN} END"


def _of_finite(name: str, test: str = f"abs($0) < {_INFINITY}") -> str:
    return f"CASE WHEN {test} THEN {name}($0) WHEN $0 IS NOT NULL THEN {_NAN} END"


def _dated(type_: str, sql: str, *tests: str, infinite: bool = False) -> str:
    """Where the first argument is in the years 1 to 9999, from which no step here is too far."""
    slot = "$1" if type_.endswith("zone") else "$0"
    type_ = type_.removesuffix(" in zone")
    usual = f"{slot} >= {type_} '0001-01-01' AND {slot} < {type_} '10000-01-01'"
    usual += f" OR NOT isfinite({slot})" * infinite
    return f"CASE WHEN {' AND '.join([usual, *tests])} THEN {sql} END"


def _numbers(listed: Value) -> str:
    """A list's numbers as `n`. Sums of numerics are exact, so their order cannot matter."""
    n = "e" if is_exact(listed.type.removesuffix("[]")) else "CAST(CAST(e AS float8) AS text)"
    return f"(SELECT CAST({n} AS numeric) AS n FROM unnest($0) AS e) AS numbers"


def _total(use: Use) -> str:
    total = f"(SELECT sum(n) FROM {_numbers(use.arguments[0])})"
    return _within(total, use.type) if is_exact(use.type) else _to_double(total)


def _moment(use: Use) -> str:
    power = " * ".join("d" * int(use.arguments[1].text or 0))
    # With n times each distance from the mean, only the last division is not exact.
    gaps = f"SELECT n * count(n) OVER () - sum(n) OVER () AS d FROM {_numbers(use.arguments[0])}"
    count = "CAST(nullif(count(d), 0) AS numeric)"
    return _to_double(f"(SELECT sum({power}) / {count} ^ ($1 + 1) FROM ({gaps}) AS gaps)")


def _commonest(use: Use) -> str:
    order = 'e COLLATE "C"' if use.type == "VARCHAR" else "e"
    return f"(SELECT mode() WITHIN GROUP (ORDER BY {order}) FROM unnest($0) AS e)"


def _hash(use: Use) -> str:
    fields = ", ".join(f"${i}" for i in range(len(use.arguments)))
    return f"hash_record_extended(ROW({fields}), 0) & {2**63 - 1}"


def case_forms(collation: str) -> dict[str, Form]:
    return {n: f'{n}($0 COLLATE pg_catalog.{collation}) COLLATE "C"' for n in ("lower", "upper")}


_LOG2 = "ln($0) / ln(float8 '2')"
_POWER = f"""CASE WHEN $0 = 0 AND $1 < 0 THEN {_INFINITY}
    WHEN $0 < 0 AND $1 <> floor($1) THEN {_NAN}
    WHEN $0 = 0 OR NOT abs($0) < {_INFINITY} OR NOT abs($1) < {_INFINITY} THEN power($0, $1)
    WHEN least(greatest(abs($1), 1e-99), 1e99) * abs(ln(abs($0))) < 708 THEN power($0, $1)
    WHEN ($1 > 0) = (abs($0) > 1) THEN power(sign($0), $1) * {_INFINITY}
    ELSE power(sign($0), $1) * 0 END"""

FORMS: dict[str, Form] = {
    "add": partial(_exactly, "$0 + $1"),
    "subtract": partial(_exactly, "$0 - $1"),
    "multiply": partial(_exactly, "$0 * $1"),
    "quotient": partial(_exactly, "quotient"),
    "remainder": partial(_exactly, "$0 % nullif($1, 0)"),
    "narrowed": _narrowed,
    "rounded": lambda use: _narrowed(use, "round(CAST($0 AS numeric), $1)"),
    "exact_floor": "floor($0)",
    "exact_ceil": "ceil($0)",
    "exact_text": lambda use: (
        f"round($0, {extent(use.arguments[0].type).scale})"
        if type_for(use.arguments[0].type) == "numeric"
        else "$0"
    ),
    "text_to_exact": lambda use: _narrowed(use, "CAST($0 AS numeric)"),
    "double_to_exact": _double_to_exact,
    "bit_count": "bit_count(CAST($0 AS bit(64)))",
    "shifted": "$0 << $1",
    "plus": partial(_sum, "+"),
    "minus": partial(_sum, "-"),
    "times": lambda use: " * ".join(_factors(use, 1)),
    "over": _over,
    "pow": _POWER,
    "atan2": "atan2($0, $1)",
    "double_floor": "floor($0)",
    "double_ceil": "ceil($0)",
    "sqrt": _of_finite("sqrt", "$0 >= 0"),
    "cbrt": "cbrt($0)",
    "exp": f"CASE WHEN $0 > 709.78 THEN $0 * {_INFINITY} WHEN $0 < -708 THEN 0 ELSE exp($0) END",
    "ln": _logarithm("ln($0)"),
    "log10": _logarithm("log($0)"),
    "log2": _logarithm(  # exact for a power of two
        f"CASE WHEN $0 = power(2, least(greatest(round({_LOG2}), -1000), 1000)) "
        f"THEN round({_LOG2}) ELSE {_LOG2} END"
    ),
    **{name: _of_finite(name) for name in ("sin", "cos", "tan")},
    **{name: _of_finite(name, "abs($0) <= 1") for name in ("asin", "acos")},
    "atan": "atan($0)",
    "double_to_float": _tamed("$0", 1.4e-45, 3.4028235e38),
    "text_to_double": _to_double("CAST($0 AS numeric)"),
    "matches": '$0 COLLATE "C" ~ $1',
    "text_to_uuid": "$0",
    "uuid_text": "$0",
    **{n: _dated("date", f"date_part('{n}', $0)") for n in ("year", "month", "day")},
    "days": _dated("date", "$0 - date '1970-01-01'"),
    "micros": _dated("timestamp", "extract(epoch FROM $0) * 1000000"),
    "month_start": _dated("date", "date_trunc('month', CAST($0 AS timestamp))"),
    "add_days": _dated("date", "$0 + CAST($1 AS integer)", "$1 BETWEEN -1461000 AND 3700000"),
    "add_months": _dated(
        "timestamp",
        "$0 + make_interval(months => CAST($1 AS integer))",
        "$1 BETWEEN -48000 AND 120000",
    ),
    "add_micros": _dated(
        "timestamp",
        f"$0 + ($1 / {DAY}) * interval '1 day' + ($1 % {DAY}) * interval '1 microsecond'",
        f"$1 BETWEEN {-1_461_000 * DAY} AND {3_700_000 * DAY}",
    ),
    "midnight": _dated("date", "$0", infinite=True),
    "day_of": _dated("timestamp", "$0", infinite=True),
    "in_zone": _dated("timestamptz in zone", "timezone($0, $1)", infinite=True),
    "from_zone": _dated("timestamp in zone", "timezone($0, $1)", infinite=True),
    "is_finite": "isfinite($0)",
    "date_text": _dated("date", "$0", infinite=True),
    "timestamp_text": _dated("timestamp", "$0", infinite=True),
    "text_to_date": "$0",
    "time_of": _dated("timestamp", "$0"),
    "time_micros": "extract(epoch FROM $0) * 1000000",
    "time_text": "$0",
    "size": "cardinality(array_remove($0, NULL))",
    "ranked": "(ARRAY(SELECT e FROM unnest($0) AS e ORDER BY e))[least(greatest($1, 0), 2e9)]",
    "total": _total,
    "moment": _moment,
    "distances": f"""ARRAY(SELECT abs({_tamed("CAST(e AS float8)", 0, 8e307)}
        - {_tamed("$1", 0, 8e307)}) FROM unnest($0) AS e)""",
    "commonest": _commonest,
    "hash": _hash,
    "digest": "CAST('x' || left(encode(sha256(convert_to($0, 'UTF8')), 'hex'), 15) AS bit(60))",
}
