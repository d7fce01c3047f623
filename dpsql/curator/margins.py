"""Tell of the noise that an answer depends on but has no interval for, from released values."""

import statistics
from collections.abc import Iterator, Mapping

from dpsql.rewrite.plan import Value
from dpsql.rewrite.steps import interval_ends
from dpsql.sql.data import Cell, Data

_WORTH_A_NOTE = 0.05  # of a value
_MOSTLY_NOISE = 0.5


def margins(noisy: Data, labels: Mapping[Value, str]) -> Iterator[str]:
    columns = {column.name: column.values for column in noisy.columns}
    for (table, name), label in labels.items():
        if table != noisy.name:
            continue
        cells = zip(*(columns[each] for each in (name, *interval_ends(name))), strict=True)
        shares = [share for cell in cells if (share := _share(*cell)) is not None]
        share = statistics.median(shares) if shares else 0
        if share >= _MOSTLY_NOISE:
            yield (
                f"{label} is mostly noise at this ε, so what is computed from it cannot be relied "
                "on. Use a larger ε, or fewer groups."
            )
        elif share >= _WORTH_A_NOTE:
            yield f"{label} has a 95% margin of about {share:.0%}, which no interval here shows."


def _share(*cell: Cell) -> float | None:
    """Half the interval's width as a share of the value, up to 1."""
    value, low, high = (_number(part) for part in cell)
    if value is None or low is None or high is None:
        return None
    margin = (high - low) / 2
    return None if margin < 0.5 and abs(value) < 0.5 else margin / max(abs(value), margin)


def _number(cell: Cell) -> float | None:
    try:
        return None if cell is None else float(cell)
    except ValueError:  # a date
        return None
