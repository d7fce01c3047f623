"""An answer as a table, with each value's ±."""

import itertools
from numbers import Number
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dpsql.answer import Answer, Interval
from dpsql.cli.formats import printable, with_margin
from dpsql.inference.intervals.low_signal import is_mostly_noise

MAX_CELLS, MAX_CHARACTERS = 50_000, 2_000_000  # drawing more takes minutes

_LOW_SIGNAL = "dim italic"  # not every terminal can dim


def rows_to_draw(answer: Answer, most: int) -> int:
    """At least one, if there is any."""
    rows = answer.rows[: min(most, MAX_CELLS // len(answer.columns))]
    totals = itertools.accumulate(sum(len(str(value)) for value in row) for row in rows)
    return max(1, sum(1 for _ in itertools.takewhile(lambda n: n <= MAX_CHARACTERS, totals)))


def print_table(out: Console, answer: Answer, most: int) -> list[str]:
    """Print the first rows, and say how many values of which columns are mostly noise."""
    table = Table(box=box.ROUNDED, header_style="bold", border_style="dim")
    shown = list(zip(answer.rows[:most], answer.intervals[:most], strict=True))
    columns, low_signal = [], []
    for i, column in enumerate(answer.columns):
        numeric = any(isinstance(row[i], Number) for row, _ in shown)
        name = Text(printable(column.name))
        table.add_column(name, justify="right" if numeric else "left", overflow="fold")
        values = [(row[i], ends[i]) for row, ends in shown]
        columns.append(_aligned(values))
        if count := sum(is_mostly_noise(*value) for value in values):
            low_signal.append(f"{count:,} in {name}")
    for cells in zip(*columns, strict=True):
        table.add_row(*cells)
    (out if out.is_terminal else Console(width=1_000_000)).print(table)
    return low_signal


def _aligned(values: list[tuple[Any, Interval | None]]) -> list[Text]:
    cells = [
        (*with_margin(*value), _LOW_SIGNAL if is_mostly_noise(*value) else "") for value in values
    ]
    width = max((cell_len(margin) for _, margin, _ in cells), default=0)
    return [
        Text.assemble((text, style), (f" ±{margin[1:].rjust(width - 1)}" if margin else "", "dim"))
        for text, margin, style in cells
    ]
