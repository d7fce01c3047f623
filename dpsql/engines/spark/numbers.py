"""Forms for the primitives on numbers.

With ANSI mode off, an integer wraps round, and a decimal that overflows or a division by 0 is NULL.
`round` can fail even so, as can `%` of decimals of unlike scales, so neither is used on those.
"""

from functools import partial

from dpsql.engines.spark.types import WIDE, type_for
from dpsql.engines.translation.dialect import Form, Use
from dpsql.engines.translation.values import Unsupported, extent, numeral
from dpsql.sql.types import Kind, kind

_INFINITY, _NAN = "double('Infinity')", "double('NaN')"
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*"}
_HALF = f"CAST({10**19} AS {WIDE})"


def within(sql: str, type_: str) -> str:
    """NULL outside the type. For an integer type, the number must be whole."""
    held, values = type_for(type_), extent(type_)
    number = f"try_cast({sql} AS {held})"
    if values.low < 0:
        return number
    high = numeral(min(values.high, extent(held).high), 0)
    return f"CASE WHEN {number} >= 0 AND {number} <= {high} THEN {number} END"


def _is_native(type_: str) -> bool:
    return not type_for(type_).startswith("DECIMAL")


def _operands(use: Use) -> tuple[str, str]:
    held = type_for(use.type)
    first, second = (
        f"${i}" if type_for(value.type) == held else f"CAST(${i} AS {held})"
        for i, value in enumerate(use.arguments)
    )
    return first, second


def _exactly(name: str, use: Use) -> str:
    if kind(use.type) is Kind.DECIMAL:
        return f"$0 {_SIGNS[name]} $1"
    a, b = _operands(use)
    sql = f"try_{name}({a}, {b})" if use.reach else f"{a} {_SIGNS[name]} {b}"
    return within(sql, use.type) if use.reach and extent(use.type).low == 0 else sql


def _quotient(use: Use) -> str:
    """A quotient of decimals has 20 digits before the point, so it is found in two halves."""

    def short(a: str, b: str) -> str:
        return f"CAST(({a} - {a} % {b}) / {b} AS {WIDE})"

    a, b = _operands(use)
    if _is_native(use.type):
        sql = f"{a} div {b}"
        if use.reach and use.type == "BIGINT":
            return f"CASE WHEN {b} = -1 THEN try_subtract(0, {a}) ELSE {sql} END"
        return within(sql, use.type) if use.reach else sql
    if kind(use.type) is not Kind.INTEGER:
        raise Unsupported("a whole quotient of decimals")
    large = f"({b} * {_HALF})"
    halves = f"{short(a, large)} * {_HALF} + {short(f'({a} % {large})', b)}"
    return f"coalesce({short(a, b)}, {halves})"


def _narrowed(use: Use, number: str = "$0") -> str:
    is_whole = number == "$0" and not extent(use.arguments[0].type).scale
    if kind(use.type) is Kind.INTEGER and not is_whole:
        number = f"try_cast({number} AS {WIDE})"  # which rounds, as a cast to an integer does not
    return within(number, use.type)


def _rounded(use: Use) -> str:
    places, scale = int(use.arguments[1].text or 0), extent(use.arguments[0].type).scale
    if places >= 0:
        return within(f"CAST($0 AS DECIMAL(38,{min(places, scale)}))", use.type)
    if places <= -38:
        raise Unsupported("rounding to 38 places before the point")
    unit, half = (f"{n}BD" for n in (10**-places, 10**-places // 2))
    rest = f"$0 % {unit}"
    step = f"CASE WHEN {rest} >= {half} THEN {unit} WHEN {rest} <= -{half} THEN -{unit} ELSE 0 END"
    return within(f"CAST($0 - {rest} AS {WIDE}) + {step}", use.type)


def _double_to_exact(use: Use) -> str:
    """The usual casts name their double once, as every value that is clipped goes through one."""
    if kind(use.type) is Kind.DECIMAL:
        scale = extent(use.type).scale
        return f"CAST(round($0 * 1e{scale}) AS {WIDE}) * 1e-{scale}BD"
    # Spark takes 2⁶³ for the largest BIGINT, which no double is equal to.
    whole = "try_add(try_cast(rint($0) AS BIGINT), 1) - 1"
    if not _is_native(use.type):
        whole = f"CASE WHEN abs($0) < 9e18 THEN {whole} ELSE CAST($0 AS {WIDE}) END"
    return whole if use.type == "BIGINT" else within(whole, use.type)


def _over(use: Use) -> str:
    if float(use.arguments[1].text or 0):
        return "$0 / $1"
    return "CASE WHEN $1 = 0 THEN $0 * pow($1, -1) ELSE $0 / $1 END"


def _logarithm(sql: str) -> str:
    return f"CASE WHEN $0 > 0 THEN {sql} WHEN $0 = 0 THEN -{_INFINITY} WHEN $0 < 0 THEN {_NAN} END"


FORMS: dict[str, Form] = {
    **{name: partial(_exactly, name) for name in _SIGNS},
    "quotient": _quotient,
    "remainder": lambda use: " % ".join(_operands(use)),
    "narrowed": _narrowed,
    "rounded": _rounded,
    "exact_floor": "floor($0)",
    "exact_ceil": "ceil($0)",
    "exact_text": "try_cast($0 AS STRING)",  # CAST would write an exponent
    "text_to_exact": partial(_narrowed, number="($0)"),
    "double_to_exact": _double_to_exact,
    "bit_count": "bit_count($0)",
    "shifted": "shiftleft($0, $1)",
    "plus": "$0 + $1",
    "minus": "$0 - $1",
    "times": "$0 * $1",
    "over": _over,
    "modulo": f"CASE WHEN $1 = 0 THEN $0 * {_NAN} ELSE $0 % $1 END",
    "pow": f"""CASE WHEN ($0 = 1 AND $1 IS NOT NULL) OR ($0 = -1 AND abs($1) = {_INFINITY}) THEN 1
        ELSE pow($0, $1) END""",
    # Spark adds 0 to each argument, and so loses the sign of a zero.
    "atan2": """CASE WHEN $0 <> 0 OR isnan($1) THEN atan2($0, $1)
        ELSE signum(pow($0, -1)) * CASE WHEN $1 < 0 OR pow($1, -1) < 0 THEN pi()
        WHEN $1 IS NOT NULL THEN 0 END END""",
    "double_floor": "CASE WHEN rint($0) > $0 THEN rint($0) - 1 ELSE rint($0) END",
    "double_ceil": "CASE WHEN rint($0) < $0 THEN -(-rint($0) - 1) ELSE rint($0) END",
    **{name: f"{name}($0)" for name in ("sqrt", "cbrt", "exp", "sin", "cos", "tan")},
    **{name: f"{name}($0)" for name in ("asin", "acos", "atan")},
    "ln": _logarithm("ln($0)"),
    "log10": _logarithm("log10($0)"),
    "log2": _logarithm(  # exact for a power of two
        "CASE WHEN $0 = pow(2, rint(log2($0))) THEN rint(log2($0)) ELSE log2($0) END"
    ),
    "double_to_float": "$0",
    "text_to_double": "$0",
}
