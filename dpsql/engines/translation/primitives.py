"""The operations that everything else is reduced to, and what each must give.

None may fail on any values of its types. Each gives NULL for a NULL, but for `hash`.
One that has the name of a function of DuckDB's is that function. A `standard` form is used unless
the dialect has its own. An engine that has neither refuses the queries that need the primitive.
"""

from dataclasses import dataclass

from dpsql.engines.translation.values import ZONED

ANY = "ANY"  # the argument keeps its type, or the caller names the result's
_TEXT, _DOUBLE, _INT, _BOOL = "VARCHAR", "DOUBLE", "BIGINT", "BOOLEAN"
_DATE, _STAMP = "DATE", "TIMESTAMP"


@dataclass(frozen=True)
class Primitive:
    parameters: tuple[str, ...] | None  # None for any number of any types
    result: str
    standard: str | None = None
    rehearsed: bool = False  # the engine may reject its constant, but only once a row gets there
    most: int = 0  # the size of its result, if that is far below what its type holds


def _each(
    names: str, parameters: tuple[str, ...], result: str, form: str = "", most: int = 0
) -> "Primitives":
    """In `form`, `$name` stands for each name."""
    return {
        name: Primitive(parameters, result, form.replace("$name", name) or None, most=most)
        for name in names.split()
    }


Primitives = dict[str, Primitive]

# Integers and decimals. A result outside its type is NULL, where `Use.reach` says it can be.
_EXACT: Primitives = {
    **_each("add subtract multiply", (ANY, ANY), ANY),
    **_each("quotient remainder", (ANY, ANY), ANY),  # toward zero; NULL for a divisor of 0
    "narrowed": Primitive((ANY,), ANY),  # half away from zero; NULL outside the type
    "rounded": Primitive((ANY, "INTEGER"), ANY),  # the same, to a constant number of places
    **_each("exact_floor exact_ceil", (ANY,), ANY),  # of a decimal, which the type will hold
    "exact_text": Primitive((ANY,), _TEXT, "$0"),  # with every decimal place and no exponent
    # Of a numeral of up to 80 digits and an exponent of up to 3; otherwise as `narrowed`.
    "text_to_exact": Primitive((_TEXT,), ANY),
    # Half to even for an integer and away from zero for a decimal; NULL outside the type.
    "double_to_exact": Primitive((_DOUBLE,), ANY),
    "bit_count": Primitive((_INT,), _INT),
    "shifted": Primitive((_INT, "INTEGER"), _INT),  # to the left, by 0 to 62 places
}

# As IEEE 754 has them, where NaN equals itself and is above all else. An engine that would fail
# may take a huge operand for infinite, and a tiny one for 0.
_DOUBLES: Primitives = {
    **{
        name: Primitive((_DOUBLE, _DOUBLE), _DOUBLE)
        for name in ("plus", "minus", "times", "over", "modulo", "pow", "atan2")
    },
    "negated": Primitive((_DOUBLE,), _DOUBLE, "-$0"),
    "magnitude": Primitive((_DOUBLE,), _DOUBLE, "abs($0)"),
    **_each("double_floor double_ceil", (_DOUBLE,), _DOUBLE),
    **_each("sqrt cbrt exp ln log2 log10 sin cos tan asin acos atan", (_DOUBLE,), _DOUBLE),
    "double_to_float": Primitive((_DOUBLE,), "FLOAT"),  # infinite if it is too large
    "text_to_double": Primitive((_TEXT,), _DOUBLE),  # of such a numeral
    "double_text": Primitive((_DOUBLE,), _TEXT, "$0"),  # any one text that reads back the same
}

# Lengths and places count code points.
_TEXTS: Primitives = {
    **_each("length ascii", (_TEXT,), _INT, "$name($0)", most=2**31),
    "strlen": Primitive((_TEXT,), _INT, "octet_length($0)"),
    **_each("lower upper", (_TEXT,), _TEXT),  # of all Unicode, whatever the engine's locale is
    "joined": Primitive((_TEXT, _TEXT), _TEXT, "$0 || $1"),
    # From a place of 1 to 2³⁰, for a length of 0 to 2³⁰ - 1.
    "slice": Primitive((_TEXT, "INTEGER", "INTEGER"), _TEXT, "substr($0, $1, $2)"),
    "strpos": Primitive((_TEXT, _TEXT), _INT, "position($1 IN $0)", most=2**31),
    **_each("replace translate", (_TEXT, _TEXT, _TEXT), _TEXT, "$name($0, $1, $2)"),
    "trimmed_left": Primitive((_TEXT, _TEXT), _TEXT, "trim(LEADING $1 FROM $0)"),
    "trimmed_right": Primitive((_TEXT, _TEXT), _TEXT, "trim(TRAILING $1 FROM $0)"),
    # To a width of 0 to 999, with a filling that is not empty.
    "padded_left": Primitive((_TEXT, "INTEGER", _TEXT), _TEXT, "lpad($0, $1, $2)"),
    "padded_right": Primitive((_TEXT, "INTEGER", _TEXT), _TEXT, "rpad($0, $1, $2)"),
    # Between separators that are not empty, at a place within ±2³⁰ that is not 0.
    "part": Primitive((_TEXT, _TEXT, "INTEGER"), _TEXT, "split_part($0, $1, $2)"),
    # Against the constants that `patterns` makes.
    "is_like": Primitive((_TEXT, _TEXT), _BOOL, "$0 LIKE $1", rehearsed=True),
    "matches": Primitive((_TEXT, _TEXT), _BOOL, rehearsed=True),
    "text_to_uuid": Primitive((_TEXT,), "UUID"),  # of 32 hexadecimal digits
    "uuid_text": Primitive(("UUID",), _TEXT),
}

# A moment outside the years 1 to 9999, given or to be given, may make the result NULL. So may a
# step of over 4,000 years back. Casts and texts keep an infinite moment, where an engine has such.
_MOMENTS: Primitives = {
    **_each("year month day", (_DATE,), _INT, most=10**7),
    "days": Primitive((_DATE,), _INT, most=10**7),  # since 1970; always NULL outside those years
    "micros": Primitive((_STAMP,), _INT, most=10**18),  # likewise
    "month_start": Primitive((_DATE,), _DATE),
    "add_days": Primitive((_DATE, _INT), _DATE),
    **_each("add_months add_micros", (_STAMP, _INT), _STAMP),
    "midnight": Primitive((_DATE,), _STAMP),
    "day_of": Primitive((_STAMP,), _DATE),
    "in_zone": Primitive((_TEXT, ZONED), _STAMP, rehearsed=True),
    "from_zone": Primitive((_TEXT, _STAMP), ZONED, rehearsed=True),  # the later, if there are two
    "is_finite": Primitive((ANY,), _BOOL),
    "date_text": Primitive((_DATE,), _TEXT),  # as DuckDB writes it
    "timestamp_text": Primitive((_STAMP,), _TEXT),  # likewise
    "text_to_date": Primitive((_TEXT,), _DATE),  # of a day that exists, as Y-M-D
    "time_of": Primitive((_STAMP,), "TIME"),
    "time_micros": Primitive(("TIME",), _INT),
    "time_text": Primitive(("TIME",), _TEXT),
}

# Of the numbers in a list that are not NULL, whatever their order.
_LISTS: Primitives = {
    "size": Primitive((ANY,), _INT, most=2**31),
    "ranked": Primitive((ANY, _INT), ANY),  # the least is at 1; NULL at a place that none has
    "total": Primitive((ANY,), ANY),  # NULL if there are none, or if it is outside an exact type
    "moment": Primitive((ANY, "INTEGER"), _DOUBLE),  # the mean of (x - mean)ᵏ; k is 2, 3 or 4
    "distances": Primitive((ANY, _DOUBLE), "DOUBLE[]"),  # each |x - y|
    "commonest": Primitive((ANY,), ANY),  # the least of the most frequent, of any type
}

_LOTS: Primitives = {
    "hash": Primitive(None, _INT),  # not negative, and the same for values that are equal
    "digest": Primitive((_TEXT,), _INT),  # 60 bits of a cryptographic hash
    "serial": Primitive((), _INT, "row_number() OVER ()"),  # differs from row to row
}

PRIMITIVES = _EXACT | _DOUBLES | _TEXTS | _MOMENTS | _LISTS | _LOTS
