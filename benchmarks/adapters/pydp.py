"""PyDP, OpenMined's binding of Google's C++ library."""

from collections.abc import Iterator
from functools import partial

from pyarrow import parquet
from pydp.algorithms import laplacian

from benchmarks.tasks import Column, Statistic

BOUNDED = {
    "sum": laplacian.BoundedSum,
    "mean": laplacian.BoundedMean,
    "var": laplacian.BoundedVariance,
}


def statistic(column: Column, name: Statistic, epsilon: float, runs: int) -> Iterator[float]:
    bounds = {} if name == "count" else {"lower_bound": column.low, "upper_bound": column.high}
    make = partial(BOUNDED.get(name, laplacian.Count), epsilon=epsilon, dtype="float", **bounds)
    algorithm = make()
    for batch in parquet.ParquetFile(column.path).iter_batches():
        algorithm.add_entries(batch["x"].to_numpy().tolist())
    summary = algorithm.serialize()
    while True:
        yield algorithm.result()
        algorithm = make()
        algorithm.merge(summary)
