"""Run searches for quantiles. Exact results go straight from the engine into a noisy max."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from dpsql.curator.exact import Exact
from dpsql.curator.known import Found, Ranked, Sampled
from dpsql.engines import Reading
from dpsql.kernel.accountant import Accountant
from dpsql.mechanisms import quantiles, radius, subsamples
from dpsql.mechanisms.quantiles import Probe, Tree
from dpsql.mechanisms.radius import Reach
from dpsql.mechanisms.tally import Tally, grid
from dpsql.privacy.statistic import Quantile, Statistic
from dpsql.rewrite.quantiles import WINDOWS, at_level
from dpsql.rewrite.rounds import FindQuantiles
from dpsql.rewrite.subsamples import SPLITS, split_by
from dpsql.sql.data import Data, DataColumn


def find(
    draw: Accountant,
    step: FindQuantiles,
    tally: Tally,
    noisy: Sequence[Sequence[int]],
    measure: Reading,
) -> dict[Quantile, Found]:
    """`noisy` has each group's noisy count, which decides how finely to search."""
    row = grid(tally).row
    counts = {group: count / row for group, (count,) in enumerate(noisy) if count / row >= 0.5}
    sampled = {
        q: _sampled(draw, q.of, step, tally, counts, measure) for q in step.quantiles if q.of
    }
    return {**(sampled or _ranked(draw, step, tally, counts, measure))}


def _sampled(
    draw: Accountant,
    statistic: Statistic,
    step: FindQuantiles,
    tally: Tally,
    people: Mapping[int, float],
    measure: Reading,
) -> Sampled:
    design = subsamples.design(statistic, tally, people, step.epsilon)
    splits = [
        DataColumn("group_id", "INTEGER", list(design.buckets)),
        DataColumn("buckets", "BIGINT", list(design.buckets.values())),
    ]
    sql, exact = split_by(draw.secret_key(), step.sql, statistic, design.groups), defaultdict(list)
    for group, value in measure(sql, Data(SPLITS, splits)):
        exact[group].append(value)
    return Sampled(subsamples.median(draw, exact, design), design, people)


def _ranked(
    draw: Accountant,
    step: FindQuantiles,
    tally: Tally,
    counts: Mapping[int, float],
    measure: Reading,
) -> dict[Quantile, Ranked]:
    tree = quantiles.tree(tally, list(counts.values()), step.epsilon)
    aims, reaches = {}, {}
    for each in step.quantiles:
        aims[each] = quantiles.aim(each, tally, counts, tree, step.epsilon)
        wanted = each.has_interval and not aims[each].certain
        if wanted and (reach := radius.reach(each, tally, counts, step.epsilon * radius.SHARE)):
            reaches[each] = reach
            aims[each] = quantiles.aim(each, tally, counts, tree, step.epsilon - reach.epsilon)

    probes = [probe for aim in aims.values() for probe in aim.probes]
    starts = [dict.fromkeys(counts, tree.ruler.first) for _ in probes]
    for level in range(1, tree.levels + 1):
        exact = measure(at_level(step.sql, tree, level), _windows(probes, starts))
        starts = _narrowed(draw, exact, probes, starts, tree, tree.width(level))

    found, ends, size = {}, iter(starts), tree.ruler.step
    for quantile, aim in aims.items():
        marks = [next(ends) for _ in aim.probes]
        values = {
            group: quantiles.value([each[group] for each in marks], between, size, tally.values)
            for group, between in aim.between.items()
        }
        found[quantile] = Ranked(values, {}, aim, size)

    centres = [{g: round(found[q].values[g] / size) for g in r.targets} for q, r in reaches.items()]
    radii = _radii(draw, step, list(reaches.values()), centres, tree, measure) if reaches else []
    bounded = dict(zip(reaches, radii, strict=True))
    return {
        q: _with_intervals(each, bounded.get(q, {}), tally) if q.has_interval else each
        for q, each in found.items()
    }


def _radii(
    draw: Accountant,
    step: FindQuantiles,
    reaches: list[Reach],
    centres: list[dict[int, int]],
    tree: Tree,
    measure: Reading,
) -> list[dict[int, tuple[int, int]]]:
    """The first and last mark of each interval, by quantile and then by group."""
    sql = at_level(step.sql, tree, tree.levels, rings=True)
    weights = _weights(measure(sql, _windows(reaches, centres)))
    return [
        radius.choose(
            draw, {group: weights[n, group] for group in centre}, centre, tree.ruler, reach
        )
        for n, (reach, centre) in enumerate(zip(reaches, centres, strict=True))
    ]


def _with_intervals(found: Ranked, marks: Mapping[int, tuple[int, int]], tally: Tally) -> Ranked:
    """Where no radius was sought, the value is either certain or could be anywhere in the range."""
    slack, intervals = quantiles.rounding(found.step, tally), {}
    for group, value in found.values.items():
        low, high = Fraction(tally.values.low), Fraction(tally.values.high)
        if group in marks:
            low, high = (mark * found.step for mark in marks[group])
        elif found.aim.certain:
            low = high = value
        intervals[group] = (
            quantiles.clipped(min(low - slack, value), tally.values),
            quantiles.clipped(max(high + slack, value), tally.values),
        )
    return replace(found, intervals=intervals)


def _windows(probes: Sequence[Probe | Reach], starts: list[dict[int, int]]) -> Data:
    cells = [(n, group) for n, each in enumerate(starts) for group in each]
    columns = [
        DataColumn("probe", "INTEGER", [n for n, _ in cells]),
        DataColumn("group_id", "INTEGER", [group for _, group in cells]),
        DataColumn("start", "BIGINT", [starts[n][group] for n, group in cells]),
        DataColumn("upper", "BOOLEAN", [probes[n].pivot > 0 for n, _ in cells]),
    ]
    return Data(WINDOWS, columns)


def _narrowed(
    draw: Accountant,
    exact: Exact,
    probes: list[Probe],
    starts: list[dict[int, int]],
    tree: Tree,
    width: int,
) -> list[dict[int, int]]:
    """The first mark of each chosen bucket, by probe and then by group."""
    weights, narrowed = _weights(exact), []
    for n, (probe, first) in enumerate(zip(probes, starts, strict=True)):
        buckets = [min(tree.buckets, (tree.ruler.last - at) // width + 1) for at in first.values()]
        chosen = quantiles.choose(draw, [weights[n, group] for group in first], buckets, probe)
        narrowed.append({g: first[g] + i * width for g, i in zip(first, chosen, strict=True)})
    return narrowed


def _weights(exact: Exact) -> dict[tuple[int, int], dict[int, int]]:
    """By probe and group, and then by bucket."""
    weights: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for n, group, bucket, weight in exact:
        weights[n, group][bucket] = weight
    return weights
