"""Hold the totals that were measured ahead, until the limits are learned. All of them are exact."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dpsql.curator.exact import Exact
from dpsql.engines import Reading
from dpsql.mechanisms import bounds
from dpsql.mechanisms.tally import Tally, grid, grids
from dpsql.rewrite import measure_ahead
from dpsql.rewrite.measure import with_open_grids
from dpsql.sql.data import Data, DataColumn
from dpsql.sql.trees import Expr, fill

_NONE = 2**62


class Ahead:
    def __init__(
        self, sql: Expr, tallies: Mapping[int, Tally], groups: int, measure: Reading
    ) -> None:
        self._open = {n: replace(tally, rows=None) for n, tally in tallies.items()}
        rows = {n: grid(tally).row for n, tally in self._open.items()}
        self._limits = {n: _limits(t, groups, rows[n]) for n, t in tallies.items() if t.scaled}
        pairs = [(n, limit) for n, limits in self._limits.items() for limit in sorted(limits)]
        columns = [
            DataColumn("tally", "INTEGER", [n for n, _ in pairs]),
            DataColumn("bar", "BIGINT", [limit for _, limit in pairs]),
        ]
        self._declared = {n: _in_steps(tallies[n].rows, rows[n]) for n in self._limits}
        sql = fill(sql, {f"declared_{n}": limit for n, limit in self._declared.items()})
        self._parts: dict[int, Exact] = defaultdict(list)
        for part, *cells in measure(
            with_open_grids(sql, tallies), Data(measure_ahead.LIMITS, columns)
        ):
            self._parts[part].append(tuple(cells))

    def histograms(self) -> Exact:
        return [row[:4] for row in self._parts[measure_ahead.BINS]]

    def totals(self, tallies: Mapping[int, Tally]) -> Exact | None:
        """What the round that measures these tallies would give, if their limits were tried."""
        lowest = {n: bar for n, bar, *_ in self._parts[measure_ahead.LOWEST]}
        limits = {n: grid(tally).limit for n, tally in tallies.items() if tally.scaled}
        if any(t.spread > 1 or _steps(t) != _steps(self._open[n]) for n, t in tallies.items()):
            return None
        for n, limit in limits.items():
            is_likely = lowest[n] is None or limit >= lowest[n] or limit == self._declared[n]
            if not (is_likely and limit in self._limits[n]):
                return None
        starts, width = {}, 0
        for n, tally in tallies.items():
            starts[n], width = width, width + tally.terms
        sums = {group: terms[:width] for group, *terms in self._parts[measure_ahead.PLAIN]}
        for n, limit, group, *taken in self._parts[measure_ahead.TAKEN]:
            for term in range(tallies[n].terms) if limit == limits[n] else ():
                sums[group][starts[n] + term] += taken[term]
        return [(group, *terms) for group, terms in sums.items()]


def _limits(tally: Tally, groups: int, row: int) -> set[int]:
    """Those that a lesson can choose, and the declared one."""
    search, size = bounds.SUM_LIMITS, bounds.BINS_PER_OCTAVE
    bins = range(search.lowest * size, search.highest * size + 1)
    edges: Sequence[float] = [bounds.edge(bounds.BIN_OF_ONE + each) for each in bins]
    edges = edges if tally.limits_amount else list(map(math.floor, edges))
    return {_in_steps(rows, row) for rows in (*edges, groups, tally.rows)}


def _in_steps(rows: float | None, row: int) -> int:
    """Of the open grid, which does not serve a limit as high as `_NONE`."""
    return min(math.ceil(rows * row), _NONE) if rows else _NONE


def _steps(tally: Tally) -> list[tuple[float, ...]]:
    return [(each.offset, each.factor, each.low, each.high) for each in grids(tally)]
