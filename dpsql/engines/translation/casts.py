"""Casts, written or implicit. One that DuckDB would fail gives NULL."""

import math
from dataclasses import replace

from dpsql.engines.translation.values import ZONED, Unsupported, Value, extent, extent_of, is_exact
from dpsql.engines.translation.writer import Writer
from dpsql.sql.trees import try_cast
from dpsql.sql.types import NULL_TYPE

_SPACES = " \t\n\r\f\v"
_NUMERAL = r"[+-]?(?:[0-9]{1,40}(?:[.][0-9]{0,40})?|[.][0-9]{1,40})(?:[eE][+-]?[0-9]{1,3})?"
_DAY = (
    "(?!0000)(?:[0-9]{4}-(?:(?:0?[1-9]|1[0-2])-(?:0?[1-9]|1[0-9]|2[0-8])"
    "|(?:0?[13-9]|1[0-2])-(?:29|30)|(?:0?[13578]|1[02])-31)"
    "|(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-0?2-29)"
)
_CLOCK = "(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,30})?)?"
_MOMENT = f"{_DAY}(?: {_CLOCK}(?:Z|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)?)?"
_UUID = "[0-9A-Fa-f]{8}(?:-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}"

_SMALL = "translate($0, 'AEFILNORSTUY', 'aefilnorstuy')"
_TO_DOUBLE = f"""coalesce(text_to_double($1), CASE {_SMALL}
    WHEN 'inf' THEN $2 WHEN 'infinity' THEN $2 WHEN '+inf' THEN $2 WHEN '+infinity' THEN $2
    WHEN '-inf' THEN -$2 WHEN '-infinity' THEN -$2 WHEN 'nan' THEN $3 WHEN '-nan' THEN $3 END)"""
_TO_DATE = "text_to_date(part($0, ' ', 1))"
_TO_TIMESTAMP = f"""add_micros(midnight({_TO_DATE}),
    clock_micros(part(translate(part($0, ' ', 2), 'Z+', '--'), '-', 1)))"""  # with no offset

_FORMULAS = {
    ("BOOLEAN", "VARCHAR"): "CASE WHEN $0 THEN 'true' WHEN NOT $0 THEN 'false' END",
    ("VARCHAR", "BOOLEAN"): f"""CASE WHEN {_SMALL} IN ('t', 'true', 'y', 'yes', '1') THEN TRUE
        WHEN {_SMALL} IN ('f', 'false', 'n', 'no', '0') THEN FALSE END""",
    ("DOUBLE", "FLOAT"): """CASE WHEN abs($0) < 3.4028235677973366e38 OR NOT isfinite($0)
        THEN double_to_float($0) END""",
    ("DATE", "TIMESTAMP"): "midnight($0)",
    ("DATE", "VARCHAR"): "date_text($0)",
    ("TIMESTAMP", "DATE"): "day_of($0)",
    ("TIMESTAMP", "TIME"): "time_of($0)",
    ("TIMESTAMP", "VARCHAR"): "timestamp_text($0)",
    ("TIMESTAMP", ZONED): "from_zone(zone(), $0)",
    (ZONED, "TIMESTAMP"): "in_zone(zone(), $0)",
    (ZONED, "VARCHAR"): """timestamp_text($0)
        || coalesce(offset_text((micros($0) - micros(utc($0))) // 60000000), '')""",
    ("TIME", "VARCHAR"): "time_text($0)",
    ("UUID", "VARCHAR"): "uuid_text($0)",
}
_THROUGH = {("DATE", ZONED): "TIMESTAMP", (ZONED, "DATE"): "TIMESTAMP"}


def cast(writer: Writer, value: Value, type_: str) -> Value:
    source = value.type
    if source == type_:
        return value
    if value.constant:
        return writer.constant(try_cast(value.constant, type_))
    if source == NULL_TYPE:
        return writer.literal(None, type_)
    if formula := _FORMULAS.get((source, type_)):
        return writer.formula(formula, value)
    if through := _THROUGH.get((source, type_)):
        return cast(writer, cast(writer, value, through), type_)
    if source == "VARCHAR":
        return _read(writer, value, type_)
    return _between_numbers(writer, value, type_)


def key_text(writer: Writer, key: Value) -> Value:
    """A text that no other value has, and that DuckDB reads back as this one."""
    if key.type in ("FLOAT", "DOUBLE"):
        text = writer.primitive("double_text", key)
    elif key.type == ZONED:
        formula = "timestamp_text(utc($0)) || CASE WHEN is_finite($0) THEN '+00' ELSE '' END"
        text = writer.formula(formula, key)
    else:
        text = cast(writer, key, "VARCHAR")
    return replace(text, spells=None if key.type in ("VARCHAR", "BIGINT", "INTEGER") else key.type)


def _between_numbers(writer: Writer, value: Value, type_: str) -> Value:
    source = value.type
    numbers = [is_exact(each) or each in ("FLOAT", "DOUBLE") for each in (source, type_)]
    if source == "BOOLEAN" and numbers[1]:
        one, zero = (writer.literal(n, type_) for n in (1, 0))
        chosen = writer.formula("CASE WHEN $0 THEN $1 WHEN NOT $0 THEN $2 END", value, one, zero)
        return replace(chosen, digits=0)
    if numbers[0] and type_ == "BOOLEAN":
        return writer.formula("$0 <> 0", value)
    if is_exact(source) and type_ == "VARCHAR":
        text = writer.primitive("exact_text", value)
        is_fraction = extent(source).high < 1
        return writer.formula("replace($0, '0.', '.')", text) if is_fraction else text
    if "INTERVAL" in (source, type_):
        raise Unsupported("this use of an interval")
    if not all(numbers):
        raise Unsupported(f"a cast from {source} to {type_}")
    if type_ == "DOUBLE":
        return replace(writer.typed(value.sql, type_), digits=_digits(source))
    if not (is_exact(source) and is_exact(type_)):
        double = cast(writer, value, "DOUBLE")
        if type_ == "FLOAT":
            return cast(writer, double, type_)
        return writer.primitive("double_to_exact", double, type_=type_)
    if extent(type_).holds(known := extent_of(value)):
        known = replace(known, scale=extent(type_).scale)
        return replace(writer.typed(value.sql, type_), within=known)
    return writer.primitive("narrowed", value, type_=type_)


def _digits(type_: str) -> float:
    if not is_exact(type_):
        return math.inf
    return max(math.log10(extent(type_).size), extent(type_).scale)


def _read(writer: Writer, text: Value, type_: str) -> Value:
    """Only the usual spellings are read. Each is tested first, so its cast cannot fail."""

    def whole(pattern: str) -> Value:
        return writer.literal(f"^(?:{pattern}){writer.dialect.end_of_text}")

    def checked(value: Value, pattern: str) -> Value:
        return writer.formula("CASE WHEN matches($0, $1) THEN $0 END", value, whole(pattern))

    bare = writer.formula("trim($0, $1)", text, writer.literal(_SPACES))
    if is_exact(type_):
        return writer.primitive("text_to_exact", checked(bare, _NUMERAL), type_=type_)
    if type_ in ("DOUBLE", "FLOAT"):
        odd = (writer.literal(math.inf), writer.literal(math.nan))
        return cast(writer, writer.formula(_TO_DOUBLE, bare, checked(bare, _NUMERAL), *odd), type_)
    if type_ == "UUID":
        return writer.formula("text_to_uuid(replace($0, '-', ''))", checked(text, _UUID))
    if type_ not in ("DATE", "TIMESTAMP"):
        raise Unsupported(f"a cast from VARCHAR to {type_}")
    moment = checked(
        writer.formula("translate(replace($0, ' UTC', ''), '/T', '- ')", bare), _MOMENT
    )
    return writer.formula(_TO_DATE if type_ == "DATE" else _TO_TIMESTAMP, moment)
