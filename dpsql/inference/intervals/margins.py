"""Give an answer its intervals, and tell of the noise that none shows. From released values."""

import math
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from decimal import Context, Decimal
from functools import cache
from operator import itemgetter
from typing import Any

from dpsql import deadline
from dpsql.answer import Interval, Row
from dpsql.inference.intervals.low_signal import MOSTLY_NOISE, noise_share
from dpsql.inference.intervals.outputs import Figures, ReleasedOutput
from dpsql.inference.intervals.spreads import Spread, exact
from dpsql.inference.intervals.traces import read
from dpsql.mechanisms.table import Output
from dpsql.rewrite.plan import Plan

_WORTH_A_NOTE = 0.05  # of a value
_CELL = re.compile(r"(?<!\S)(\d+):(\d+)(?!\S)")
_NUMBERS = (int, float, Decimal)
_WIDE_ENOUGH = Context(prec=400)  # for any float at any decimal's scale


class Margins:
    """Of one answer. `outputs` are those of all the plan's noisy tables, in order."""

    def __init__(self, plan: Plan, outputs: Sequence[ReleasedOutput]) -> None:
        self._plan, self._outputs = plan, outputs
        # Nothing bounds what the people who are left out would have added.
        self._is_partial = any(each.released.is_partial for each in outputs)
        self._lookup, self._computed = cache(self._spread), cache(self._read)
        # The rows of each output that went into a value with an interval, and into one without.
        self._shown: list[set[int]] = [set() for _ in outputs]
        self._unshown: list[set[int]] = [set() for _ in outputs]

    def intervals(self, rows: Sequence[Row]) -> list[tuple[Interval | None, ...]]:
        """For the rows of the release, which end in their traces."""
        width = len(self._plan.names)
        columns: list[Iterable[Interval | None]] = [[None] * len(rows)] * width
        traced = () if self._is_partial else self._plan.with_intervals
        for trace, position in enumerate(traced, width):
            columns[position] = self._column(map(itemgetter(position, trace), rows))
        return list(zip(*columns, strict=True))

    def notes(self) -> Iterator[str]:
        """Once every row has had its intervals."""
        if self._is_partial:
            return
        for each, shown, unshown in zip(self._outputs, self._shown, self._unshown, strict=True):
            label = each.output.label
            figures = [each.figures[row] for row in unshown - shown] if shown else each.figures
            sized = (f for f in figures if f and not _is_empty(f, each.output))
            shares = [noise_share(value, (low, high)) for value, low, high in sized]
            share = statistics.median([share for share in shares if share is not None] or [0])
            where = " in the rows that have no interval" * bool(shown)
            if share >= MOSTLY_NOISE:
                yield (
                    f"{label} is mostly noise at this ε{where}, so what is computed from it cannot "
                    "be relied on. Use a larger ε, or fewer groups."
                )
            elif share >= _WORTH_A_NOTE:
                where = where or ", which no interval here shows"
                yield f"{label} has a 95% margin of about {share:.0%}{where}."

    def _column(self, cells: Iterable[tuple[Any, str | None]]) -> Iterator[Interval | None]:
        seen = set[tuple[str, bool]]()
        for value, trace in cells:
            deadline.check()
            if not trace or value is None:
                yield None
                continue
            first, _, second = trace.partition(":")
            if first.isdecimal() and second.isdecimal():  # the usual case, which needs no slopes
                number, row = int(first), int(second)
                found = _holding(value, self._outputs[number].ends[row])
                (self._shown if found else self._unshown)[number].add(row)
            elif (trace, bool(found := _holding(value, self._computed(trace)))) not in seen:
                seen.add((trace, bool(found)))
                for first, second in _CELL.findall(trace):
                    (self._shown if found else self._unshown)[int(first)].add(int(second))
            yield found

    def _read(self, trace: str) -> tuple[float, float] | None:
        found = read(trace, self._lookup)
        return (found.low, found.high) if found and found.slopes else None

    def _spread(self, word: str) -> Spread:
        first, second = word.split(":")
        if first.isdecimal():
            return self._outputs[int(first)].spread(int(second))
        sizes = self._outputs[int(second)]
        # The margin of a total grows as the root of its rows, and hides about so many small ones.
        if sizes.doubtful > (math.sqrt(len(sizes.figures)) if first == "most" else 0):
            raise ValueError("noise decides which groups are empty")
        return exact(0)


def _is_empty(figures: Figures, output: Output) -> bool:
    """Whether it is the count or sum of an empty group, under noise too small to matter."""
    return output.statistic.additive and max(map(abs, figures)) < 0.5


def _holding(value: Any, ends: tuple[float, float] | None) -> Interval | None:
    """The interval in the value's own type, and widened to hold it."""
    type_ = type(value)
    if ends is None or type_ not in _NUMBERS or not math.isfinite(value):
        return None
    low: Any
    high: Any
    if type_ is Decimal:
        low, high = (Decimal(end).quantize(value, context=_WIDE_ENOUGH) for end in ends)
    elif type_ is int:
        low, high = round(ends[0]), round(ends[1])
    else:
        low, high = float(ends[0]), float(ends[1])
    return value if value < low else low, value if value > high else high
