"""Forms for the primitives on dates and times.

Spark's calendar can overflow, so it is only ever given a moment in the years 1 to 9999. That test
is inside each call and not round it, so no order of evaluation can get past it.
"""

from dpsql.engines.spark.types import ENDLESS_DAYS, ENDLESS_MICROS
from dpsql.engines.translation.dialect import Form, Use
from dpsql.engines.translation.values import DAY

_FIRST, _LAST = -719_162, 2_932_896  # days since 1970
_DATE = "CASE WHEN $0 >= DATE '0001-01-01' AND $0 <= DATE '9999-12-31' THEN $0 END"
_ENDLESS_DATE = f"abs(unix_date($0)) = {ENDLESS_DAYS}"


def _between(slot: str, low: int, high: int) -> str:
    return f"CASE WHEN {slot} >= {low} AND {slot} <= {high} THEN {slot} END"


def usual(micros: str) -> str:
    return _between(micros, _FIRST * DAY, (_LAST + 1) * DAY - 1)


def _step(days: int) -> str:
    """The second argument, if it is within 10,000 years in units of so many days."""
    return f"CAST({_between('$1', -3_660_000 // days, 3_660_000 // days)} AS INTEGER)"


def _endless(test: str, number: str, ahead: str, behind: str, otherwise: str) -> str:
    either = f"CASE WHEN {number} > 0 THEN {ahead} ELSE {behind} END"
    return f"CASE WHEN {test} THEN {either} ELSE {otherwise} END"


def _of_date(ahead: str, behind: str, otherwise: str) -> str:
    return _endless(_ENDLESS_DATE, "unix_date($0)", ahead, behind, otherwise)


def _of_timestamp(ahead: str, behind: str, otherwise: str) -> str:
    return _endless(f"abs($0) = {ENDLESS_MICROS}", "$0", ahead, behind, otherwise)


def _shifted(way: str, micros: str) -> str:
    return f"unix_micros({way}_utc_timestamp(timestamp_micros({micros}), $0))"


def _zoned(sql: str, use: Use) -> str:
    if use.arguments[0].text in ("UTC", "GMT"):
        return "$1"
    return f"CASE WHEN abs($1) = {ENDLESS_MICROS} THEN $1 ELSE {sql} END"


def _from_zone(use: Use) -> str:
    """Spark takes the earlier of two instants. The later has the offset of the next day."""
    local = usual("$1")
    later = f"{_shifted('to', f'{local} + {DAY}')} - {DAY}"
    fits = f"{_shifted('from', later)} = $1"
    return _zoned(f"CASE WHEN {fits} THEN {later} ELSE {_shifted('to', local)} END", use)


def _is_finite(use: Use) -> str:
    is_date = use.arguments[0].type == "DATE"
    return f"NOT {_ENDLESS_DATE}" if is_date else f"abs($0) <> {ENDLESS_MICROS}"


_STAMP = f"timestamp_micros({usual('$0')})"
_DAY_OF = f"CAST({_STAMP} AS DATE)"
_WORDS = ("'infinity'", "'-infinity'")

FORMS: dict[str, Form] = {
    **{name: f"{name}({_DATE})" for name in ("year", "month", "day")},
    "days": f"unix_date({_DATE})",
    "micros": usual("$0"),
    "month_start": f"trunc({_DATE}, 'MONTH')",
    "add_days": f"date_add({_DATE}, {_step(1)})",
    "add_months": f"unix_date(add_months({_DAY_OF}, {_step(30)})) * {DAY} + pmod($0, {DAY})",
    "add_micros": f"{usual('$0')} + {_between('$1', -3_660_000 * DAY, 3_660_000 * DAY)}",
    "midnight": _of_date(f"{ENDLESS_MICROS}", f"-{ENDLESS_MICROS}", f"unix_date({_DATE}) * {DAY}"),
    "day_of": _of_timestamp(
        f"date_from_unix_date({ENDLESS_DAYS})", f"date_from_unix_date(-{ENDLESS_DAYS})", _DAY_OF
    ),
    "in_zone": lambda use: _zoned(_shifted("from", usual("$1")), use),
    "from_zone": _from_zone,
    "is_finite": _is_finite,
    "date_text": _of_date(*_WORDS, f"CAST({_DATE} AS STRING)"),
    "timestamp_text": _of_timestamp(*_WORDS, f"CAST({_STAMP} AS STRING)"),
    "text_to_date": "try_cast($0 AS DATE)",
    "time_of": f"pmod({usual('$0')}, {DAY})",
    "time_micros": "$0",
    "time_text": f"""CASE WHEN $0 = {DAY} THEN '24:00:00'
        ELSE substr(CAST(timestamp_micros(pmod($0, {DAY})) AS STRING), 12) END""",
}
