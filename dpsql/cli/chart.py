"""Bars with error ranges, in text.

free  ████████████████████████├──┤   1,504 ± 91
pro   ██████████├──┤                   748 ± 91
"""

import math
from collections.abc import Iterator
from decimal import Decimal

from rich.text import Text

from dpsql.answer import Answer
from dpsql.cli.formats import printable, with_margin
from dpsql.errors import ProgrammingError, did_you_mean
from dpsql.sql.types import NUMBERS, fold, kind

MAX_BARS = 200


def chart(answer: Answer, name: str, width: int) -> Iterator[Text]:
    drawn = _choose(answer, name)
    if not 0 < len(answer.rows) <= MAX_BARS:
        raise ProgrammingError(f"A chart has 1 to {MAX_BARS} bars, not {len(answer.rows):,}.")
    keys = [i for i in range(len(answer.columns)) if i != drawn and not _is_noisy(answer, i)]
    labels = [Text(" ".join(with_margin(row[i], None)[0] for i in keys)) for row in answer.rows]
    cells = [
        (row[drawn], ends[drawn]) for row, ends in zip(answer.rows, answer.intervals, strict=True)
    ]
    figures = [" ".join(with_margin(*cell)).strip() for cell in cells]
    spans = [(_finite(value), *map(_finite, ends or (value, value))) for value, ends in cells]

    label_width = min(max(label.cell_len for label in labels), width // 3)
    room = max(10, width - label_width - max(map(len, figures)) - 4)
    least, most = min(0, *map(min, spans)), max(0, *map(max, spans))

    def place(number: float) -> int:
        return round((number / 2 - least / 2) / ((most / 2 - least / 2) or 1) * (room - 1))

    yield Text(f"{printable(answer.columns[drawn].name)}, with ├─┤ for the 95% interval", "bold")
    for label, span, figure, (_, ends) in zip(labels, spans, figures, cells, strict=True):
        label.truncate(label_width, overflow="ellipsis", pad=True)
        bar = _bar(room, place(0), *map(place, span), whiskers=ends is not None)
        yield Text.assemble(label, "  ", bar, "  ", figure)


def _bar(room: int, zero: int, value: int, low: int, high: int, *, whiskers: bool) -> Text:
    marks = ["█" if min(zero, value) <= i < max(zero, value) else " " for i in range(room)]
    if whiskers:
        marks[low : high + 1] = "├" + "─" * (high - low - 1) + "┤" if high > low else "┼"
    return Text.assemble(*((mark, "cyan" if mark == "█" else "yellow") for mark in marks))


def _choose(answer: Answer, name: str) -> int:
    """The named column, or else the first noisy one, or else the last of numbers."""
    numeric = {fold(c.name): i for i, c in enumerate(answer.columns) if kind(c.type) in NUMBERS}
    if not numeric:
        raise ProgrammingError("The last answer has no column of numbers to draw.")
    if not name:
        return next((i for i in numeric.values() if _is_noisy(answer, i)), max(numeric.values()))
    if (found := numeric.get(fold(name.strip('"')))) is None:
        hint = did_you_mean(name, numeric, cutoff=0)
        raise ProgrammingError(f"The last answer has no column of numbers called `{name}`. {hint}")
    return found


def _is_noisy(answer: Answer, column: int) -> bool:
    return any(row[column] for row in answer.intervals)


def _finite(value: float | Decimal | None) -> float:
    return float(value) if value is not None and math.isfinite(value) else 0.0
