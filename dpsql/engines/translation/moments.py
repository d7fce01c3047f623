"""Date arithmetic, and the date functions that take a unit, a format or a zone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from sqlglot import exp

from dpsql.engines.translation.formulas import SYNONYMS
from dpsql.engines.translation.values import DAY, ZONED, Unsupported, Value
from dpsql.engines.translation.writer import Writer, parts_of
from dpsql.sql.trees import Expr, called, is_constant
from dpsql.sql.types import MOMENTS, Kind, fold, kind

_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120, "century": 1200}
_MONTHS |= {"millennium": 12000}
_DAYS = {"day": 1, "week": 7}
_MICROS = {"microsecond": 1, "millisecond": 10**3, "second": 10**6}
_MICROS |= {"minute": 60 * 10**6, "hour": 3600 * 10**6}
_UNITS = {*_MONTHS, *_DAYS, *_MICROS}
_PARTS = _UNITS | {"isodow", "dayofweek", "dayofyear", "isoyear", "yearweek", "epoch"}
_STEADY = ("UTC", "Etc/UTC", "GMT")
_MONDAY = 946_857_600_000_000  # 2000-01-03, from which DuckDB counts buckets of days
_FORMATS = {
    "Y": "padded_left(CAST(year($0) AS VARCHAR), 4, '0')",
    "y": "two_digits(year($0) % 100)",
    "G": "padded_left(CAST(isoyear($0) AS VARCHAR), 4, '0')",
    "j": "padded_left(CAST(dayofyear($0) AS VARCHAR), 3, '0')",
    **{"A": "dayname($0)", "a": "slice(dayname($0), 1, 3)", "w": "dayofweek($0)"},
    **{"B": "monthname($0)", "b": "slice(monthname($0), 1, 3)", "u": "isodow($0)"},
    **{"m": "two_digits(month($0))", "d": "two_digits(day($0))", "V": "two_digits(week($0))"},
    **{"H": "two_digits(hour($0))", "M": "two_digits(minute($0))", "S": "two_digits(second($0))"},
    **{"-m": "month($0)", "-d": "day($0)", "-H": "hour($0)", "%": "'%'"},
}


@dataclass(frozen=True)
class Span:
    """An interval, as the BIGINTs that it has."""

    months: Value | None = None
    days: Value | None = None
    micros: Value | None = None


def span_of(writer: Writer, node: Expr) -> Span | None:
    """The span of an interval that is written out in parts, as `n * INTERVAL 1 MONTH` is."""
    if is_constant(node) and not node.find(exp.Placeholder, exp.Query):
        is_interval = not node.is_string and writer.oracle.constant(node)[0] == "INTERVAL"
        return _times(writer, parts_of(node, writer.oracle), None) if is_interval else None
    if called(node) == "try":
        return span_of(writer, node.expressions[0])
    if isinstance(node, exp.Interval):
        return _of_unit(writer, node.text("unit"), writer.value(node.this))
    if called(node).startswith("to_") and called(node) != "to_timestamp":
        return _of_unit(writer, called(node)[3:], writer.value(node.expressions[0]))
    if isinstance(node, exp.Mul):
        for span, count in ((node.this, node.expression), (node.expression, node.this)):
            if is_constant(span) and not span.find(exp.Placeholder) and span_of(writer, span):
                return _times(writer, parts_of(span, writer.oracle), writer.value(count))
    return None


def elapsed(writer: Writer, span: Span) -> Value:
    """The span as a value."""
    if span.months:
        raise Unsupported("an interval of months or years that is not added to a date")
    days, micros = (part or writer.literal(0) for part in (span.days, span.micros))
    return as_interval(writer, writer.formula(f"$0 * {DAY} + $1", days, micros))


def as_interval(writer: Writer, micros: Value) -> Value:
    return Value(writer.cast(micros, "BIGINT").sql, "INTERVAL")


def as_micros(interval: Value) -> Value:
    return Value(interval.sql, "BIGINT")


def moved(writer: Writer, moment: Value, span: Span, *, back: bool) -> Value:
    """Months and days are those of the calendar, in the local zone."""
    step, is_zoned = "-$1" if back else "$1", moment.type == ZONED
    ticks = (
        f"from_zone('UTC', add_micros(utc($0), {step}))" if is_zoned else f"add_micros($0, {step})"
    )
    steps = [
        (f"add_months($0, {step})", span.months),
        (f"add_micros($0, {step} * {DAY})", span.days),
        (ticks, span.micros),
    ]
    result = _only_moment(moment)
    for text, count in reversed(steps) if back and is_zoned else steps:
        result = writer.formula(text, result, count) if count else result
    return writer.cast(result, ZONED if is_zoned else "TIMESTAMP")


def operate(writer: Writer, operation: type[Expr], a: Value, b: Value, type_: str) -> Value:
    """Arithmetic in which a side is a moment, or an interval that is held as a value."""
    back, kinds = operation is exp.Sub, (kind(a.type), kind(b.type))
    sign = "-" if back else "+"
    match kinds if back or operation is exp.Add else None:
        case Kind.DATE, Kind.DATE if back:
            return writer.formula("days($0) - days($1)", a, b)
        case Kind.DATE | Kind.TIMESTAMP, Kind.DATE | Kind.TIMESTAMP if back:
            common = ZONED if ZONED in (a.type, b.type) else "TIMESTAMP"
            sides = (writer.cast(side, common) for side in (a, b))
            by_calendar = common == ZONED and writer.oracle.zone not in _STEADY
            text = "gap($0, $1)" if by_calendar else "instant($0) - instant($1)"
            return as_interval(writer, writer.formula(text, *sides))
        case Kind.DATE, Kind.INTEGER:
            return writer.formula(f"add_days($0, 0 {sign} CAST($1 AS BIGINT))", a, b)
        case Kind.DATE | Kind.TIMESTAMP, Kind.INTERVAL if a.type != ZONED:
            return moved(writer, a, Span(micros=as_micros(b)), back=back)
        case Kind.INTEGER | Kind.INTERVAL, Kind.DATE | Kind.TIMESTAMP if not back:
            return operate(writer, operation, b, a, type_)
        case Kind.INTERVAL, Kind.INTERVAL:
            total = writer.formula(f"$0 {sign} $1", as_micros(a), as_micros(b))
            return as_interval(writer, total)
    raise Unsupported(f"this arithmetic on {a.type} and {b.type}")


def date_part(writer: Writer, values: Sequence[Value]) -> Value:
    return writer.formula(f"{_unit(values[0].text, _PARTS)}($0)", values[1])


def date_trunc(writer: Writer, values: Sequence[Value]) -> Value:
    unit, moment = _unit(values[0].text, _UNITS), values[1]
    if moment.type == ZONED and unit in _MICROS:  # it keeps its offset
        text = f"from_zone('UTC', add_micros(utc($0), -(clock($0) % {_MICROS[unit]})))"
    elif unit in _MICROS:
        text = f"add_micros($0, -(clock($0) % {_MICROS[unit]}))"
    elif unit in _DAYS:
        text = "add_days($0, 1 - isodow($0))" if unit == "week" else "CAST($0 AS DATE)"
    elif unit == "month":
        text = "month_start($0)"
    else:
        text = f"from_month_number(month_number($0) // {_MONTHS[unit]} * {_MONTHS[unit]})"
    return writer.formula(text, _only_moment(moment))


def date_diff(writer: Writer, values: Sequence[Value]) -> Value:
    """How many boundaries of the unit are passed."""
    unit = _unit(values[0].text, _UNITS)
    if unit in _MONTHS:
        text = f"month_number($1) // {_MONTHS[unit]} - month_number($0) // {_MONTHS[unit]}"
    elif unit in _DAYS:
        text = f"(days($1) - days($0)) // {_DAYS[unit]}"
    else:
        text = f"floor_div(instant($1), {_MICROS[unit]}) - floor_div(instant($0), {_MICROS[unit]})"
    if unit == "hour" and any(value.type == ZONED for value in values):  # zones of half hours
        text = "(hour_start($1) - hour_start($0)) // 3600000000"
    return writer.formula(text, *_both(writer, values[1:]))


def date_sub(writer: Writer, values: Sequence[Value]) -> Value:
    """How many whole units fit."""
    unit = _unit(values[0].text, {*_DAYS, *_MICROS})
    count, size = ("micros", _DAYS[unit] * DAY) if unit in _DAYS else ("instant", _MICROS[unit])
    return writer.formula(f"({count}($1) - {count}($0)) // {size}", *_both(writer, values[1:]))


def time_bucket(writer: Writer, width: Expr, moment: Value) -> Value:
    months, days, micros = parts_of(width, writer.oracle)
    size = days * DAY + micros
    if moment.type == ZONED or min(months, size) or not 0 < max(months, size) < 10**17:
        raise Unsupported("this use of `time_bucket`")
    text = f"add_micros($0, -floor_mod(micros($0) - {_MONDAY}, {size}))"
    if months:
        text = (
            f"from_month_number(24000 + floor_div(month_number($0) - 24000, {months}) * {months})"
        )
    return writer.formula(text, _only_moment(moment))


def strftime(writer: Writer, values: Sequence[Value]) -> Value:
    moment, pattern = values
    if pattern.text is None:
        raise Unsupported("this use of `strftime`")

    def formatted(inner: Writer, named: Sequence[Value]) -> Value:
        texts = [inner.formula("CASE WHEN NOT days($0) IS NULL THEN '' END", *named)]
        for code, plain in re.findall(r"%(-?.)|([^%]+)", pattern.text or "", re.DOTALL):
            if code and code not in _FORMATS:
                raise Unsupported(f"%{code} in `strftime`")
            texts.append(inner.formula(_FORMATS[code], *named) if code else inner.literal(plain))
        return reduce(lambda a, b: inner.primitive("joined", a, b), texts)

    return writer.sharing([_only_moment(moment)], formatted, [2])


def timezone(writer: Writer, values: Sequence[Value]) -> Value:
    if len(values) != 2:
        raise Unsupported("this use of `timezone`")
    name = "in_zone" if values[1].type == ZONED else "from_zone"
    return writer.primitive(name, zone(writer, values[0].text), _only_moment(values[1]))


def zone(writer: Writer, name: str | None) -> Value:
    """Engines differ on what an abbreviation or an offset means."""
    if not re.fullmatch(r"UTC|GMT|[A-Z][A-Za-z]+(/[A-Z][\w+-]+)+", name or "", re.ASCII):
        raise Unsupported("a time zone that is not UTC or a name such as Europe/Berlin")
    return writer.literal(name)


def _of_unit(writer: Writer, written: str, count: Value) -> Span:
    unit = _unit(written, _UNITS)
    if kind(count.type) is not Kind.INTEGER:
        if unit in ("second", "millisecond"):
            return Span(micros=writer.formula(f"CAST($0 * {_MICROS[unit]}e0 AS BIGINT)", count))
        count = writer.formula("CAST(toward_zero($0) AS BIGINT)", count)
    return _times(writer, (_MONTHS.get(unit, 0), _DAYS.get(unit, 0), _MICROS.get(unit, 0)), count)


def _times(writer: Writer, parts: Sequence[int], count: Value | None) -> Span:
    if count and kind(count.type) is not Kind.INTEGER:
        raise Unsupported("a fraction of an interval")

    def scaled(part: int) -> Value:
        size = writer.literal(part, "BIGINT")
        return writer.formula("$0 * CAST($1 AS BIGINT)", size, count) if count else size

    months, days, micros = (scaled(part) if part else None for part in parts)
    return Span(months, days, micros) if any(parts) else Span(micros=scaled(0))


def _unit(written: str | None, known: set[str]) -> str:
    word = fold(written or "")
    for unit in (word, word.removesuffix("s"), re.sub("ies?$", "y", word)):
        if SYNONYMS.get(unit, unit) in known:
            return SYNONYMS.get(unit, unit)
    raise Unsupported(f"the unit `{written}` here")


def _both(writer: Writer, values: Sequence[Value]) -> list[Value]:
    types = {value.type for value in values}
    common = next((t for t in (ZONED, "TIMESTAMP", "DATE") if t in types), None)
    return [_only_moment(writer.cast(value, common or value.type)) for value in values]


def _only_moment(value: Value) -> Value:
    if kind(value.type) not in MOMENTS:
        raise Unsupported(f"date arithmetic on a {value.type}")
    return value
