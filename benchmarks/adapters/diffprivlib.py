"""IBM's diffprivlib, on a NumPy array."""

from collections.abc import Iterator

import numpy as np
from diffprivlib import BudgetAccountant, tools
from pyarrow import parquet

from benchmarks.tasks import Column, Statistic


def statistic(column: Column, name: Statistic, epsilon: float, runs: int) -> Iterator[float]:
    values = parquet.ParquetFile(column.path).read()["x"].to_numpy()
    if name == "count":  # its only count skips zeros
        ask, values, bounds = tools.count_nonzero, np.ones(len(values), bool), {}
    else:
        ask, bounds = getattr(tools, name), {"bounds": (column.low, column.high)}
    while True:  # the shared accountant would grow slower with every answer
        yield ask(values, epsilon=epsilon, accountant=BudgetAccountant(), **bounds)
