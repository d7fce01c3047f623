"""Time things in turns, so that a busy spell of the machine falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

EPSILON, DELTA = 1, 1e-6


@dataclass(frozen=True)
class Ratio:
    work: str
    baseline: str
    seconds: float
    baseline_seconds: float
    target: float | None = None  # the ratio that dpsql means to stay under

    @property
    def ratio(self) -> float:
        return self.seconds / self.baseline_seconds


def medians(runs: Mapping[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """The median seconds of each."""
    found: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(turns):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            found[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in found.items()}


def asking(connection: Any, sql: str) -> Callable[[], object]:
    """A whole query on a DB-API connection, from its text to its rows."""
    return lambda: connection.cursor().execute(sql).fetchall()
