"""OpenDP: its core transformations for one column, and its Polars interface for people."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import opendp.prelude as dp
import polars as pl

from benchmarks.adapters import shared
from benchmarks.tasks import Column, Gift, Question, Statistic

dp.enable_features("contrib")


def statistic(column: Column, name: Statistic, epsilon: float, runs: int) -> Iterator[float]:
    sized = name in ("mean", "var")
    atoms = dp.atom_domain(T=float, nan=False)
    space = dp.vector_domain(atoms, size=column.rows if sized else None), dp.symmetric_distance()
    clamped = space >> dp.t.then_clamp((column.low, column.high))
    match name:
        case "count":
            exact = space >> dp.t.then_count()
        case "sum":
            exact = clamped >> dp.t.then_sum()
        case "mean":
            exact = clamped >> dp.t.then_mean()
        case "var":
            exact = clamped >> dp.t.then_variance(ddof=0)
    sensitivity = exact.map(2 if sized else 1)  # to change a row is to remove one and add one
    noise = dp.m.make_laplace(*exact.output_space, scale=sensitivity / epsilon)
    value = exact(pl.read_parquet(column.path)["x"].to_numpy(writable=True))
    while True:
        yield noise(value)


def question(data: Path, asked: Question, gift: Gift, epsilon: float) -> Iterator[dict[str, float]]:
    """Rows are dropped beforehand, as `truncate_num_groups` fails on the Polars that it pins."""
    bounds, limit = gift.best, gift.best.rows
    rows = shared.tables(data).sql(asked.flat(folded=bounds.folded)).pl().lazy()
    rows = rows.filter(pl.int_range(pl.len()).shuffle().over("person") < limit).drop("person")
    series = [dp.series_domain("grp", dp.atom_domain(T=str))]
    series.append(dp.series_domain("x", dp.atom_domain(T=float, nan=False)))
    margin = dp.polars.Margin(max_length=10**7, max_groups=len(gift.groups))
    domain = dp.with_margin(dp.lazyframe_domain(series), margin)
    totals = pl.LazyFrame(schema={"grp": str, "x": float}).group_by("grp")
    plan = pl.LazyFrame({"grp": gift.groups}).join(
        totals.agg(pl.col("x").dp.sum((0.0, bounds.high))), "grp", "left", nulls_equal=True
    )
    person = [dp.polars.Bound(per_group=limit)]
    if bounds.folded:
        person.append(dp.polars.Bound(by=["grp"], per_group=1, num_groups=limit))
    measure = dp.zero_concentrated_divergence() if bounds.gaussian else dp.max_divergence()
    space = domain, dp.frame_distance(dp.symmetric_distance())
    make = partial(dp.m.make_private_lazyframe, *space, measure, plan)
    # Its own search for the scale takes seconds. The cost at scale 1 gives it at once.
    cost = make(global_scale=1.0).map(person)
    release = make(global_scale=(cost / gift.rho) ** 0.5 if bounds.gaussian else cost / epsilon)
    while True:
        yield dict(release(rows).collect().iter_rows())
