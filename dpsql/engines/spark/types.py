"""The type of Spark's that holds each of DuckDB's, and how a value is written in it.

A timestamp is a BIGINT of microseconds since 1970, in UTC if it has a zone, and a time is one since
midnight. So no calendar, zone or overflow of Spark's can touch them. An infinite date or timestamp
is the largest number of its width, as it is in DuckDB.
"""

import datetime as dt
import re

from dpsql.engines.translation.values import ZONED, Unsupported, extent
from dpsql.sql.types import Kind, kind

WIDE = "DECIMAL(38,0)"
ENDLESS_DAYS, ENDLESS_MICROS = 2**31 - 1, 2**63 - 1

_TYPES = {
    **{name: name for name in ("BOOLEAN", "FLOAT", "DOUBLE", "DATE")},
    **{name: name for name in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")},
    **{"UTINYINT": "SMALLINT", "USMALLINT": "INTEGER", "UINTEGER": "BIGINT"},
    **{"UBIGINT": "DECIMAL(20,0)", "HUGEINT": WIDE, "UHUGEINT": WIDE},
    **{"TIMESTAMP": "BIGINT", ZONED: "BIGINT", "TIME": "BIGINT"},
    **{"VARCHAR": "STRING", "UUID": "STRING", "BLOB": "BINARY"},
}
_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1, tzinfo=dt.UTC), dt.timedelta(microseconds=1)


def type_for(type_: str) -> str:
    if kind(type_) is Kind.DECIMAL:
        return type_
    if type_ not in _TYPES:
        raise Unsupported(f"values of type {type_}")
    return _TYPES[type_]


def plain(text: str, type_: str) -> str:
    """DuckDB's text of a value, as the text that `from_plain` reads."""
    sign = "-" * text.startswith("-")
    match kind(type_):
        case Kind.DATE if text.endswith("infinity"):
            return f"{sign}{ENDLESS_DAYS}"
        case Kind.TIMESTAMP if text.endswith("infinity"):
            return f"{sign}{ENDLESS_MICROS}"
        case Kind.DATE:
            return str((dt.date.fromisoformat(text) - _EPOCH.date()).days)
        case Kind.TIMESTAMP:
            moment = dt.datetime.fromisoformat(text)
            return str((moment.replace(tzinfo=moment.tzinfo or dt.UTC) - _EPOCH) // _MICROSECOND)
        case Kind.TIME:
            hours, minutes, seconds = map(float, text.split(":"))
            return str(round((3600 * hours + 60 * minutes + seconds) * 10**6))
        case Kind.BLOB:
            unescaped = re.sub(r"\\x(..)", lambda byte: chr(int(byte[1], 16)), text)
            return unescaped.encode("latin-1").hex()
        case Kind.INTEGER if abs(int(text)) > extent(WIDE).high:
            raise Unsupported("an integer of over 38 digits")
    return text


def from_plain(sql: str, type_: str) -> str:
    if type_ == "DATE":
        return f"date_from_unix_date(CAST({sql} AS INTEGER))"
    return f"unhex({sql})" if type_ == "BLOB" else f"CAST({sql} AS {type_for(type_)})"
