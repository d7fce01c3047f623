"""The protocol of Munilla Garrido et al. (2021): four statistics of a column, at many ε."""

import math
from functools import partial
from itertools import product

import numpy as np

from benchmarks.data import columns
from benchmarks.parts.inputs import Inputs
from benchmarks.running.journal import Record
from benchmarks.running.process import Call, Reply
from benchmarks.running.schedule import Job
from benchmarks.tasks import CALLS, Column


def epsilons() -> list[float]:
    """All 73, from 1. Each next one is the farthest from those before it, on a log scale."""
    hundredths = [*range(1, 50), *range(50, 100, 10), *range(100, 1000, 100)]
    grid = [each / 100 for each in (*hundredths, *range(1000, 10_001, 1000))]
    order = [1.0, 0.1, 10.0]
    while left := [each for each in grid if each not in order]:
        order.append(max(left, key=lambda e: min(abs(math.log(e / had)) for had in order)))
    return order


def jobs(inputs: Inputs) -> list[Job]:
    size = inputs.size
    shapes = product(size.set_rows, size.skews, size.spreads)
    sets = [*inputs.real, *(columns.generated(inputs.folder, *shape) for shape in shapes)]
    sets.sort(key=lambda column: (column not in inputs.real, column.rows))
    return cells(sets, epsilons()[: size.epsilons], size.runs)


def count(inputs: Inputs) -> int:
    size = inputs.size
    sets = len(inputs.real) + len(size.set_rows) * len(size.skews) * len(size.spreads)
    return sets * len(CALLS) * size.epsilons


def cells(sets: list[Column], grid: list[float], runs: int) -> list[Job]:
    truths = {column: columns.truths(column) for column in sets}
    return [
        Job(
            {"dataset": column.name, "rows": column.rows, "query": name, "epsilon": epsilon},
            Call("statistic", (column, name, epsilon, runs), runs),
            partial(score, truth, column.rows),
        )
        for epsilon, column in product(grid, sets)
        for name, truth in truths[column].items()
    ]


def score(truth: float, rows: int, reply: Reply) -> Record:
    errors = np.abs(np.array(reply.values, float) - truth)
    if not np.isfinite(errors).all():
        return {"status": "failed", "reason": "an answer was not a finite number"}
    return {
        "runs": len(errors),
        "mae": float(errors.mean()),
        "mre": float(errors.mean()) / abs(truth) if truth else None,
        "sase": float((errors / rows).std()),
    }
