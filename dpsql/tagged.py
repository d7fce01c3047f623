"""Values as JSON that gives them back in their own types.

What JSON lacks is an object with one key:  date(2025, 1, 31) ↔ {"date": "2025-01-31"}
"""

import datetime as dt
import math
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

_EXACT_IN_A_DOUBLE = 2**53  # which is how many readers of JSON hold every number
_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "decimal": Decimal,
    "datetime": dt.datetime.fromisoformat,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "uuid": uuid.UUID,
    "bytes": bytes.fromhex,
}


def tagged(value: object) -> Any:
    """Raises TypeError for a type that DuckDB never gives."""
    match value:
        case None | bool() | str():
            return value
        case int():
            return value if abs(value) <= _EXACT_IN_A_DOUBLE else {"int": str(int(value))}
        case float():
            return value if math.isfinite(value) else {"float": repr(float(value))}
        case Decimal():
            return {"decimal": f"{value:f}"}
        case dt.datetime():
            return {"datetime": value.isoformat()}
        case dt.date():
            return {"date": value.isoformat()}
        case dt.time():
            return {"time": value.isoformat()}
        case dt.timedelta():
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        case uuid.UUID():
            return {"uuid": str(value)}
        case bytes():
            return {"bytes": value.hex()}
        case list():
            return [tagged(item) for item in value]
        case tuple():
            return {"tuple": [tagged(item) for item in value]}
        case dict():
            return {"dict": [[tagged(key), tagged(item)] for key, item in value.items()]}
    raise TypeError(type(value).__name__)


def untagged(value: Any) -> Any:
    """Raises ValueError for what `tagged` cannot have made."""
    try:
        return _untagged(value)
    except (TypeError, ArithmeticError, RecursionError):
        raise ValueError("this is no tagged value") from None


def _untagged(value: Any) -> Any:
    if isinstance(value, list):
        return [_untagged(item) for item in value]
    if not isinstance(value, dict):
        return value
    match list(value.items()):
        case [(tag, str(text))] if tag in _FROM_TEXT:
            return _FROM_TEXT[tag](text)
        case [("timedelta", [int(days), int(seconds), int(microseconds)])]:
            return dt.timedelta(days, seconds, microseconds)
        case [("tuple", list(items))]:
            return tuple(_untagged(items))
        case [("dict", list(pairs))]:
            return dict(_untagged(pairs))
    raise TypeError
