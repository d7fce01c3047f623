"""How time grows when there are ten times the rows, or ten times the groups."""

import multiprocessing
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dpsql
from benchmarks.running.worker import peak_memory
from benchmarks.speed import events
from benchmarks.speed.timing import DELTA, EPSILON, Ratio, asking, medians

_MEMORY = "2GB"


def in_rows(work: Path, rows: int, turns: int) -> Iterator[Ratio]:
    """Each size has a process of its own, whose peak memory is reported."""
    found = []
    for size in (rows // 10, rows):
        file = events.generate(work, size, each=10)
        facts = f'unit = "person"\n{events.declared()}'
        policy = events.policy(file, facts, extra=f'[engine]\nmemory_limit = "{_MEMORY}"')
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found.append(process.submit(_alone, policy, min(turns, 3)).result())
    (tenth, _), (seconds, peak) = found
    what = f"{rows:,} rows, {rows // 10:,} people, limit learned"
    what += f", under {_MEMORY} (peak {peak / 1e9:.2f} GB)"
    yield Ratio(what, "a tenth the size", seconds, tenth, 12)


def in_groups(work: Path, groups: int, turns: int) -> Iterator[Ratio]:
    """Two rows a group. With no δ, a wide range is listed."""
    found = []
    for size in (groups // 10, groups):
        file = events.generate(work, 2 * size, groups=size)
        policy = events.policy(file, f"one_row_per_person = true\n{events.declared(size)}")
        with dpsql.connect(policy, epsilon=EPSILON, delta=0) as ours:
            run = asking(ours, "SELECT key, COUNT(*) FROM events GROUP BY key")
            found.append(medians({"ours": run}, min(turns, 3))["ours"])
    yield Ratio(f"{groups:,} public groups", "a tenth the groups", found[1], found[0])


def _alone(policy: Path, turns: int) -> tuple[float, int]:
    warnings.simplefilter("ignore", dpsql.Warning)
    with dpsql.connect(policy, epsilon=EPSILON, delta=DELTA) as ours:
        seconds = medians({"ours": asking(ours, events.QUERY)}, turns)["ours"]
    return seconds, peak_memory()
