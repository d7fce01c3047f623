"""Find a quantile by a noisy max over buckets (Smith), then again inside the chosen bucket.

    MEDIAN(x) from 0 to 10⁶  →  the bucket from 41,000 to 42,000  →  41,250 in that

A noisy count of each group decides how finely to search. The 95% interval is one more noisy max,
over radii around the value that was found.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from dpsql.kernel import calibration, ranks
from dpsql.kernel.ranks import PARTS, Probe, Reach
from dpsql.kernel.table import PrivateTable
from dpsql.mechanisms.draft import Draft
from dpsql.mechanisms.table import (
    Found,
    Mechanism,
    Meter,
    NoisyTable,
    Output,
    Quantity,
    Released,
    Statement,
)
from dpsql.mechanisms.words import number, share
from dpsql.privacy.accounting import exact
from dpsql.privacy.candidates import SECOND, CandidateGrid, candidate_grid
from dpsql.privacy.statistic import Quantile

MAX_LEVELS = 5

_FEWEST_BUCKETS, _MOST_BUCKETS, _BUCKETS_IN_ALL = 128, 2048, 100_000
_QUICKEST_BUCKETS, _PLENTY = 32, 100  # above this ε a row, more levels of fewer buckets save time
_EVIDENCE_FOR_A_LEVEL = 25  # people × ε
_SHARP = 0.05  # a count whose noise has a smaller scale is known to the row
_MAY_BE_SHARP = 10  # with less ε for its count, no quantile is interpolated between two searches

_INTERVAL_SHARE = Fraction(1, 5)  # of a quantile's ε
_PRIOR = 0.15  # nats by which each radius is favoured over the one inside it
# Radii that miss the quantile lie inside the best one, so their priors add up to 1 / (e^prior − 1)
# of its own at most. One that is g noise scales behind it wins with probability e^−g / 2 at most.
_MARGIN = math.log(1 / math.expm1(_PRIOR) / 2 / 0.05)
_ROOM = 2  # noise scales of rows that a side needs beyond the margin, to be worth bounding


def plan(draft: Draft) -> None:
    for n, quantity in draft.quantities.items():
        if quantity.shape.ranked:
            labels = {each.quantile: each.label for each in draft.users(n) if each.quantile}
            draft.mechanisms.append(
                FindQuantiles(ranks.Marks(draft.rows, n, quantity.vector), labels)
            )


@dataclass(frozen=True)
class Tree:
    """Each level cuts a window of the grid into buckets, and the last into single marks."""

    grid: CandidateGrid
    levels: int
    buckets: int

    @property
    def candidates(self) -> ranks.Candidates:
        return ranks.Candidates(float(1 / self.grid.step), self.grid.first, self.grid.last)

    def width(self, level: int) -> int:
        """The marks in a bucket, at a level counted from 1."""
        return int(self.buckets ** (self.levels - level))


@dataclass(frozen=True)
class Aim:
    """How one quantile is sought, and how far off its rank may be, in rows."""

    probes: tuple[Probe, ...]  # two where it is interpolated
    between: Mapping[int, Fraction]  # by group, how far it lies from the first toward the last
    error: float
    fewest: float  # in a smaller group the noise can outweigh the data
    certain: bool  # the probes all but surely end on the very rows that plain SQL would use


@dataclass(frozen=True)
class FindQuantiles(Mechanism):
    marks: ranks.Marks
    labels: Mapping[Quantile, str]  # what the analyst wrote

    def run(self, private: PrivateTable, released: Released) -> None:
        quantity = released.quantities[n := self.marks.number]
        counts, epsilon = released.counts(n), quantity.for_each_of(len(self.labels))
        shape = tree(quantity, list(counts.values()), epsilon)
        aims, reaches = {}, {}
        for each in self.labels:
            aims[each] = aim(each, quantity, counts, shape, epsilon)
            wanted = each.has_interval and not aims[each].certain
            if wanted and (around := reach(each, quantity, counts, epsilon * _INTERVAL_SHARE)):
                reaches[each] = around
                aims[each] = aim(each, quantity, counts, shape, epsilon * (1 - _INTERVAL_SHARE))

        search, step = (self.marks, quantity.bounds, shape.candidates), shape.grid.step
        probes = [probe for each in aims.values() for probe in each.probes]
        starts = [dict.fromkeys(counts, shape.grid.first) for _ in probes]
        for level in range(1, shape.levels + 1):
            width, buckets = shape.width(level), shape.buckets
            starts = private.measure(ranks.ChooseBuckets(*search, probes, starts, width, buckets))
        ends = iter(starts)
        values = {
            q: _values([next(ends) for _ in a.probes], a, step, quantity) for q, a in aims.items()
        }

        marks: dict[Quantile, dict[int, tuple[int, int]]] = {}
        if reaches:
            probes, rules = [p for p, _ in reaches.values()], [r for _, r in reaches.values()]
            centres = [{g: round(v / step) for g, v in values[q].items()} for q in reaches]
            radii = private.measure(ranks.ChooseRadii(*search, probes, centres, rules))
            for i, quantile in enumerate(reaches):
                marks[quantile] = _ends(rules[i], centres[i], radii[i], shape.grid)

        for output in released.table.outputs:
            if output.quantity == n and (q := output.quantile):
                given = (values[q], marks.get(q, {}), aims[q], step, quantity)
                within = _intervals(*given) if q.has_interval else {}
                note = f"{self.labels[q]}: {_note(q, aims[q], step, quantity)}"
                released.found[output.field] = Found(values[q], within, note)

    def explain(self, table: NoisyTable) -> Iterator[str]:
        epsilon = table.quantities[self.marks.number].for_each_of(len(self.labels))
        yield f"find quantiles of quantity {self.marks.number}:"
        for quantile, label in self.labels.items():
            width = ranks.band(round(quantile.place * PARTS)) / PARTS
            yield f"  {label}: {share(epsilon)}, sensitivity {width:.3g} × the quantity's"
            if quantile.has_interval:
                yield (
                    f"    of which {share(epsilon * _INTERVAL_SHARE)} for its interval, by a "
                    "noisy max over radii at that sensitivity,"
                )
                yield "    unless the noisy counts show it to be needless or hopeless"
        yield f"  a noisy max over buckets at 1 to {MAX_LEVELS} levels, sharing the rest equally"
        yield from table.shown(self.marks.template)

    def foresee(self, table: NoisyTable, meter: Meter) -> None:
        """As deep as it would go if every group had all the rows."""
        quantity = table.quantities[self.marks.number].at_widest()
        groups, epsilon = max(math.ceil(meter.groups), 1), quantity.for_each_of(len(self.labels))
        shape = tree(quantity, [meter.private_rows] * groups, epsilon)
        probes = len(self.labels) * (2 if quantity.epsilon > _MAY_BE_SHARP else 1)
        for _ in range(shape.levels + 1):  # the last finds intervals
            rows = probes * groups * shape.buckets
            meter.read(
                Statement(self.marks.template, rows, 4, table=ranks.windows(), matches=probes)
            )
            meter.noisy_max(probes * groups, shape.buckets)

    def remarks(self, table: NoisyTable, output: Output) -> Iterable[str]:
        if output.quantity == self.marks.number:
            yield "the noise moves its rank, so it is small where values lie close together"


def tree(quantity: Quantity, counts: Sequence[float], epsilon: Fraction) -> Tree:
    """As fine a tree as a quantile's ε can use in a typical person's group.

    A level costs ε and a pass over the rows. A bucket costs only time, once in each group.
    """
    per_row = float(epsilon) / (quantity.bounds.l1 or 1)
    evidence = per_row * sum(count**2 for count in counts) / (sum(counts) or 1)
    fewest = _QUICKEST_BUCKETS if per_row > _PLENTY else _FEWEST_BUCKETS
    most = min(max(_BUCKETS_IN_ALL // (len(counts) or 1), fewest), _MOST_BUCKETS)
    useful = max(16 * evidence * max(per_row, 1) ** 2, _FEWEST_BUCKETS)
    finest = candidate_grid(quantity.values, quantity.spacing)
    needed = math.ceil(math.log(min(useful, finest.marks), most))
    levels = max(1, min(needed, int(evidence / _EVIDENCE_FOR_A_LEVEL), MAX_LEVELS))
    marks = candidate_grid(quantity.values, quantity.spacing, min(most**levels - 2, 64 * useful))
    buckets = math.ceil(marks.marks ** (1 / levels))
    return Tree(marks, levels, buckets + (buckets**levels < marks.marks))


def aim(
    quantile: Quantile,
    quantity: Quantity,
    counts: Mapping[int, float],
    shape: Tree,
    epsilon: Fraction,
) -> Aim:
    """Probes that spend `epsilon` over all levels, in the groups that have these noisy counts.

    All buckets beyond the data score alike, so a rank is kept far enough from the ends to
    outweigh them. That makes MIN and MAX the most extreme ranks that ε can hide.
    """
    steps, pivot = quantity.grid, round(quantile.place * PARTS)
    sharp = calibration.scale(steps.l1, quantity.epsilon) / steps.row < _SHARP
    sides = (0, 1) if sharp and quantile.smooth and not quantile.extreme else (0,)
    each = epsilon / (len(sides) * shape.levels)
    scale = calibration.scale(ranks.band(pivot) * steps.l1, each) / (PARTS * steps.row)
    sure = scale * (math.log(shape.buckets) + 5)
    margin = max(sure if quantile.extreme else 5 * scale, 0.5)

    def shift(count: float, side: int) -> int:
        rows = _whole(count) if sharp else count
        rank = quantile.index(int(rows)) // 1 + side + 0.5 if sharp else quantile.place * rows
        inside = min(margin, rows / 2)
        return round((PARTS * min(max(rank, inside), rows - inside) - pivot * rows) * steps.row)

    probes = tuple(
        Probe(pivot, {g: shift(count, side) for g, count in counts.items()}, each) for side in sides
    )
    between = {group: quantile.index(_whole(count)) % 1 for group, count in counts.items()}
    return Aim(probes, between, margin, 2 * sure, certain=sharp and 2 * sure < 0.5)


def reach(
    quantile: Quantile, quantity: Quantity, counts: Mapping[int, float], epsilon: Fraction
) -> tuple[Probe, Reach] | None:
    """The search for radii in the groups whose noisy counts promise a bound, if there are any."""
    steps, pivot, place = quantity.grid, round(quantile.place * PARTS), float(quantile.place)
    noise, row = calibration.scale(ranks.band(pivot) * steps.l1, epsilon), PARTS * steps.row
    margin = _MARGIN * noise / row + quantile.smooth  # interpolation can draw on one more row
    needed = margin + _ROOM * noise / row
    sides = {g: (place * n > needed, (1 - place) * n > needed) for g, n in counts.items()}
    sides = {group: bounded for group, bounded in sides.items() if any(bounded)}
    shifts = {group: round((place - pivot / PARTS) * counts[group] * row) for group in sides}
    rules = Reach(sides, math.ceil(margin * row), round(_PRIOR * noise))
    return (Probe(pivot, shifts, epsilon), rules) if sides else None


def _values(
    marks: Sequence[Mapping[int, int]], found: Aim, step: Fraction, quantity: Quantity
) -> dict[int, Fraction]:
    """Each group's answer, from the marks that the probes ended on."""
    first, last = marks[0], marks[-1]
    return {
        group: _clipped((first[group] + between * (last[group] - first[group])) * step, quantity)
        for group, between in found.between.items()
    }


def _ends(
    rules: Reach, centres: Mapping[int, int], radii: Mapping[int, int], grid: CandidateGrid
) -> dict[int, tuple[int, int]]:
    """The first and last mark of each group's interval."""
    ends = {}
    for group, (below, above) in rules.sides.items():
        first, last = centres[group] - radii[group], centres[group] + radii[group]
        ends[group] = first if below else grid.first, last if above else grid.last
    return ends


def _intervals(
    values: Mapping[int, Fraction],
    marks: Mapping[int, tuple[int, int]],
    found: Aim,
    step: Fraction,
    quantity: Quantity,
) -> dict[int, tuple[Fraction, Fraction]]:
    """Where no radius was sought, the value is either certain or could be anywhere in the range."""
    slack, intervals = Fraction(0), {}
    if step != quantity.spacing.finest:  # a value is rounded to its mark, with the error of floats
        slack = step / 2 + Fraction(quantity.values.magnitude) / 2**51
    for group, value in values.items():
        low, high = Fraction(quantity.values.low), Fraction(quantity.values.high)
        if group in marks:
            low, high = (mark * step for mark in marks[group])
        elif found.certain:
            low = high = value
        low, high = min(low - slack, value), max(high + slack, value)
        intervals[group] = _clipped(low, quantity), _clipped(high, quantity)
    return intervals


def _clipped(value: Fraction, quantity: Quantity) -> Fraction:
    return min(max(value, exact(quantity.values.low)), exact(quantity.values.high))


def _whole(count: float) -> int:
    return max(round(count), 1)


def _note(quantile: Quantile, found: Aim, step: Fraction, quantity: Quantity) -> str:
    unit = "people" if quantity.shape.of_people else "rows"
    error, fewest = (number(math.ceil(rows)) for rows in (found.error, found.fewest))
    if found.error < 1:
        note = "the noise is too small to move its rank."
    elif quantile.extreme:
        note = (
            "the true extreme would reveal one person, so this is the value with about "
            f"{error} {unit} {'above' if quantile.place else 'below'} it."
        )
    else:
        note = f"its rank is usually within {error} {unit} of the true one."
    if step > quantity.spacing.finest:
        note += f" Values are rounded to steps of {_length(step, quantity)}."
    if found.error >= 1:
        note += f" With fewer than about {fewest} {unit} it may be anywhere in the range."
    return note


def _length(step: Fraction, quantity: Quantity) -> str:
    if not quantity.spacing.days:
        return f"{float(step):g}"
    return f"{float(step):g} d" if step >= 1 else f"{float(step / SECOND):g} s"
