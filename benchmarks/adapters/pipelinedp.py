"""PipelineDP, on its local backend."""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import pipeline_dp as dp
from pipeline_dp import combiners
from pyarrow import parquet

from benchmarks.adapters import shared
from benchmarks.tasks import DELTA, Column, Gift, Question, Statistic


def statistic(column: Column, name: Statistic, epsilon: float, runs: int) -> Iterator[float]:
    metric = "variance" if name == "var" else name
    bounds = {} if name == "count" else {"min_value": column.low, "max_value": column.high}
    params = dp.AggregateParams(
        [getattr(dp.Metrics, metric.upper())],
        max_partitions_contributed=1,
        max_contributions_per_partition=1,
        contribution_bounds_already_enforced=True,
        public_partitions_already_filtered=True,
        **bounds,
    )
    # The engine would hand this combiner one row at a time, which is far slower.
    accountant = dp.NaiveBudgetAccountant(epsilon, 0)
    combiner = combiners.create_compound_combiner(params, accountant)
    accountant.compute_budgets()
    total = combiner.create_accumulator([])
    for batch in parquet.ParquetFile(column.path).iter_batches():
        total = combiner.merge_accumulators(
            total, combiner.create_accumulator(batch["x"].to_numpy())
        )
    while True:
        yield getattr(combiner.compute_metrics(total), metric)


def question(data: Path, asked: Question, gift: Gift, epsilon: float) -> Iterator[dict[str, float]]:
    bounds = gift.best
    rows = shared.tables(data).sql(asked.flat(folded=bounds.folded)).fetchall()
    limits = (
        {"max_partitions_contributed": bounds.rows, "max_contributions_per_partition": 1}
        if bounds.folded
        else {"max_contributions": bounds.rows}
    )
    noise = dp.NoiseKind.GAUSSIAN if bounds.gaussian else dp.NoiseKind.LAPLACE
    params = dp.AggregateParams(
        [dp.Metrics.SUM], noise, min_value=0, max_value=bounds.high, **limits
    )
    extractors = dp.DataExtractors(*map(itemgetter, range(3)))
    while True:
        accountant = dp.NaiveBudgetAccountant(epsilon, DELTA if bounds.gaussian else 0)
        engine = dp.DPEngine(accountant, dp.LocalBackend())
        answer: Iterable[Any] = engine.aggregate(rows, params, extractors, list(gift.groups))
        accountant.compute_budgets()
        yield {group: metrics.sum for group, metrics in answer}
