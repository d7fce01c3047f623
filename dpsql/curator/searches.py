"""Run a search for quantiles. Exact weights go straight from the engine into `quantiles.choose`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from dpsql.privacy import quantiles
from dpsql.privacy.quantiles import Aim, Probe, Tree
from dpsql.privacy.statistic import Quantile
from dpsql.privacy.tally import Tally, grid
from dpsql.rewrite.search import WINDOWS, at_level
from dpsql.rewrite.steps import FindQuantiles
from dpsql.sql.data import Data, DataColumn

Engine = Callable[..., list[tuple[Any, ...]]]


@dataclass(frozen=True)
class Found:
    """One quantile, as released."""

    values: Mapping[int, Fraction]  # by group, unless the group seems to be empty
    aim: Aim
    step: Fraction


def find(
    step: FindQuantiles, tally: Tally, noisy: Sequence[Sequence[int]], engine: Engine
) -> dict[Quantile, Found]:
    """`noisy` has each group's noisy count, which decides how finely to search."""
    row = grid(tally).row
    counts = {group: count / row for group, (count,) in enumerate(noisy) if count / row >= 0.5}
    tree = quantiles.tree(tally, list(counts.values()), step.epsilon)
    aims = {each: quantiles.aim(each, tally, counts, tree, step.epsilon) for each in step.quantiles}
    probes = [probe for aim in aims.values() for probe in aim.probes]
    starts = [dict.fromkeys(counts, tree.ruler.first) for _ in probes]
    for level in range(1, tree.levels + 1):
        exact = engine(at_level(step.sql, tree, level), _windows(probes, starts))
        starts = _narrowed(exact, probes, starts, tree, tree.width(level))

    found, ends, size = {}, iter(starts), tree.ruler.step
    for quantile, aim in aims.items():
        marks = [next(ends) for _ in aim.probes]
        values = {
            group: quantiles.value([each[group] for each in marks], between, size, tally.values)
            for group, between in aim.between.items()
        }
        found[quantile] = Found(values, aim, size)
    return found


def _windows(probes: list[Probe], starts: list[dict[int, int]]) -> Data:
    cells = [(n, group) for n, each in enumerate(starts) for group in each]
    columns = [
        DataColumn("probe", "INTEGER", [n for n, _ in cells]),
        DataColumn("group_id", "INTEGER", [group for _, group in cells]),
        DataColumn("start", "BIGINT", [starts[n][group] for n, group in cells]),
        DataColumn("upper", "BOOLEAN", [probes[n].pivot > 0 for n, _ in cells]),
    ]
    return Data(WINDOWS, columns)


def _narrowed(
    exact: list[tuple[Any, ...]],
    probes: list[Probe],
    starts: list[dict[int, int]],
    tree: Tree,
    width: int,
) -> list[dict[int, int]]:
    """The first mark of each chosen bucket, by probe and then by group."""
    weights: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for n, group, bucket, weight in exact:
        weights[n, group][bucket] = weight
    narrowed = []
    for n, (probe, first) in enumerate(zip(probes, starts, strict=True)):
        buckets = [min(tree.buckets, (tree.ruler.last - at) // width + 1) for at in first.values()]
        chosen = quantiles.choose([weights[n, group] for group in first], buckets, probe)
        narrowed.append({g: first[g] + i * width for g, i in zip(first, chosen, strict=True)})
    return narrowed
