"""Values and answers as text. Whatever is in the data or the query stays text."""

import csv
import io
import json
import math
import re
import sys
from dataclasses import asdict
from decimal import Decimal
from typing import Any

from dpsql.answer import Answer, Interval

FORMATS = ("table", "csv", "json")
CANCELLED = "Cancelled. A query that had begun to read stays charged."
LEFT_RUNNING = (
    "Stopped waiting. A paid query goes on at the server, and its answer will be in .history. "
    ".cancel stops it, but the charge stays."
)

_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"[\s\0-\x1f\u200b\ufeff]*[-=+@\uff0b\uff0d\uff1d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[-+](\d*|\d*\.\d*|\d+(\.\d*)?e[-+]?\d+)", re.ASCII | re.IGNORECASE)


def printable(text: str, *, lines: bool = False) -> str:
    """The text with each character that could drive a terminal written as an escape."""
    return _CONTROLS.sub(lambda m: m[0] if lines and m[0] == "\n" else ascii(m[0])[1:-1], text)


def say(message: str) -> None:
    print(printable(message, lines=True), file=sys.stderr, flush=True)


def masked(text: str) -> str:
    """For the line editor, which shows C0 and C1 controls itself: one mark for each other one."""
    return _CONTROLS.sub(lambda m: m[0] if m[0] < "\xa0" else "\ufffd", text)


def plain(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return "".join(f"\\x{byte:02X}" for byte in value)
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def with_margin(value: Any, interval: Interval | None) -> tuple[str, str]:
    """A value and its ±, to the digits that the noise leaves any meaning in."""
    if value is None or interval is None or not math.isfinite(value):
        return "NULL" if value is None else printable(plain(value)), ""
    margin = max(value - interval[0], interval[1] - value)
    if isinstance(value, int):
        return f"{value:,}", f"± {margin:,}"
    if not 1e-7 < margin < 1e15:
        return f"{value:.10g}", f"± {margin:.2g}"
    digits = max(0, 1 - math.floor(math.log10(float(f"{margin:.2g}"))))
    return f"{value:,.{digits}f}", f"± {margin:,.{digits}f}"


def as_csv(answer: Answer) -> str:
    """A header and the rows. Text that a spreadsheet would run gets a leading apostrophe."""

    def cell(value: Any) -> str | None:
        if value is None:
            return None
        text = plain(value)
        runs = not isinstance(value, int | float | Decimal) and _FORMULA.match(text)
        return f"'{text}" if runs and not _NUMBER.fullmatch(text) else text

    lines = []
    for row in ([column.name for column in answer.columns], *answer.rows):
        # With both in its terminator, the writer quotes a cell that has either \r or \n.
        csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(map(cell, row))
        lines.append(line.getvalue().removesuffix("\r\n"))
    return "\n".join(lines)


def as_json(answer: Answer) -> str:
    return _json(
        {
            "columns": [column.name for column in answer.columns],
            "rows": answer.rows,
            "intervals": answer.intervals,
            "cost": asdict(answer.cost),
            "notes": answer.notes,
        }
    )


def _json(value: Any) -> str:
    """Like json.dumps, but a decimal keeps its digits, and NaN and infinity are strings."""
    match value:
        case dict():
            pairs = (f"{json.dumps(str(key))}: {_json(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        case list() | tuple():
            return f"[{', '.join(map(_json, value))}]"
        case Decimal():
            return plain(value)
        case float() if not math.isfinite(value):
            return json.dumps(json.dumps(value))
    return json.dumps(value, default=plain)
