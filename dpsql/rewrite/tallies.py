"""Choose the tallies of a noisy table, and what must be learned for each."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from sqlglot import exp

from dpsql.analysis.aggregation import SIZE, Aggregate, Aggregation, Operand, Private
from dpsql.mechanisms import bounds
from dpsql.mechanisms.tally import COUNT_SHARE, Shape, Tally
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Quantile, Statistic
from dpsql.rewrite import hints
from dpsql.rewrite.rounds import Lesson
from dpsql.sql.trees import called, literal

WIDE_FILTER = 10_000  # a filter this wide may only keep out nonsense, so a range is learned in it

_SIZE_WEIGHT = Fraction(1, 3)  # of a count that only tells empty groups, and that nobody sees
_ONE_LESSON, _ALL_LESSONS = Fraction(2, 5), Fraction(3, 5)  # the most, of a tally's ε


@dataclass(frozen=True)
class Shared:
    """Aggregates of one operand that follow from one tally."""

    users: Sequence[Aggregate]
    shape: Shape
    counts: Sequence[Aggregate] = ()  # of all rows, for which the tally has one more term

    @property
    def weight(self) -> Fraction:
        """Its claim on ε, which is what its quantiles and its count would have had apart."""
        return _weight(self.users) + _weight(self.counts)


@dataclass(frozen=True)
class Part:
    """A tally, with all else that its share of ε pays for."""

    operand: Operand
    tally: Tally
    ranges: tuple[Lesson, ...]
    limit: Lesson | None
    quantiles: Mapping[Quantile, str]
    for_each_quantile: Fraction


def counts_rows(aggregate: Aggregate) -> bool:
    operand = aggregate.operand
    every_row = operand.value == literal(1) and operand.distinct is None
    return every_row and aggregate.statistic is Statistic.COUNT


def share_tallies(aggregates: Sequence[Aggregate], source: Private) -> list[Shared]:
    """As few tallies as serve. COUNT(*) joins one where no aggregate is the worse for it."""
    alike: dict[tuple[Operand, Shape | None], list[Aggregate]] = {}
    for each in aggregates:
        alike.setdefault((each.operand, _own_shape(each, source)), []).append(each)
    found = [
        Shared(users, shape or _shape_for([each.statistic for each in users]))
        for (_, shape), users in alike.items()
    ]
    count = next((each for each in found if all(map(counts_rows, each.users))), None)
    host = next((each for each in found if _can_count_rows(each, source)), None)
    if count is None or host is None:
        return found
    both = Shared(host.users, Shape.LINEAR if host.shape is Shape.SUM else host.shape, count.users)
    return [both if each is host else each for each in found if each is not count]


def part(
    aggregation: Aggregation, n: int, shared: Shared, epsilon: Fraction, groups: int | None
) -> Part:
    source, operand, shape = aggregation.source, shared.users[0].operand, shared.shape
    once_each = source.person is None or (shape.of_people and not aggregation.keys)
    rows = 1 if once_each else source.max_rows
    if shape.of_people and rows and groups:
        rows = min(rows, groups)
    offered = operand.distinct is not None

    values = [_usable_range(each) for each in operand.parts]
    axes = [axis for axis, each in enumerate(values) if shape.needs_range and not each.finite]
    learns_limit = not bounds.is_trusted(rows)
    most = epsilon * min(_ONE_LESSON, _ALL_LESSONS / max(1, len(axes) + learns_limit))
    ranges = tuple(_range_lesson(source, n, i, operand.parts[i], shape, most) for i in axes)
    among = bounds.SUM_LIMITS if shape is Shape.SUM and not offered else bounds.ROW_LIMITS
    limit = Lesson(n, most, among, hints.limit_declaration(source)) if learns_limit else None
    left = epsilon - most * (len(axes) + learns_limit)

    label = ", ".join(each.label for each in (*shared.users, *shared.counts))
    tally = Tally(label, shape, values[0], operand.whole, rows, not (once_each or offered), left)
    tally = replace(tally, distinct=offered, spacing=operand.spacing, gaps=bool(shared.counts))
    tally = replace(tally, others=values[1] if operand.other else None)
    quantiles = {each.quantile: each.label for each in shared.users if each.quantile}
    if quantiles:
        tally = replace(tally, epsilon=left * COUNT_SHARE, searched=True)
    for_each = (left - tally.epsilon) / (len(quantiles) or 1)
    return Part(operand, tally, ranges, limit, quantiles, for_each)


def _weight(users: Sequence[Aggregate]) -> Fraction:
    if users and all(each.field == SIZE for each in users):
        return _SIZE_WEIGHT
    return Fraction(len({each.quantile for each in users}))


def _shape_for(statistics: Collection[Statistic]) -> Shape:
    """The one tally from which all these statistics of a value follow, and so agree."""
    wanted = set(statistics)
    if any(statistic.paired for statistic in wanted):
        return Shape.PAIR
    alone = {Statistic.COUNT: Shape.ROWS, Statistic.PEOPLE: Shape.PEOPLE, Statistic.SUM: Shape.SUM}
    if len(wanted) == 1 and wanted <= alone.keys():
        return alone[wanted.pop()]
    linear = wanted <= {Statistic.COUNT, Statistic.SUM, Statistic.MEAN}
    return Shape.LINEAR if linear else Shape.QUADRATIC


def _own_shape(aggregate: Aggregate, source: Private) -> Shape | None:
    """The shape of an aggregate that cannot share a tally with the sums of its operand."""
    if aggregate.statistic.sampled:
        return Shape.PEOPLE
    if aggregate.statistic.extreme and source.person and source.max_rows != 1:
        return Shape.EXTREMES
    if aggregate.statistic.ranked:
        return Shape.RANKS
    return Shape.PEOPLE if aggregate.statistic is Statistic.PEOPLE else None


def _can_count_rows(shared: Shared, source: Private) -> bool:
    """A limit on all of a person's rows can be far above one that is learned for their sum, or
    for the few rows that a condition leaves."""
    operand = shared.users[0].operand
    trusted = bounds.is_trusted(source.max_rows)
    if operand.distinct is not None:
        return False
    if shared.shape is Shape.SUM:
        return trusted and _usable_range(operand).finite
    sparse = any(
        isinstance(node, exp.Case) or called(node) in ("if", "nullif")
        for node in operand.value.walk()
    )
    return shared.shape in (Shape.LINEAR, Shape.QUADRATIC) and (trusted or not sparse)


def _usable_range(operand: Operand) -> Range:
    values = operand.values
    if operand.by_filter and values.high - values.low > WIDE_FILTER:
        return Range(0 if values.low >= 0 else -math.inf, 0 if values.high <= 0 else math.inf)
    return values


def _range_lesson(
    source: Private, n: int, axis: int, operand: Operand, shape: Shape, epsilon: Fraction
) -> Lesson:
    ends = shape is not Shape.SUM and _usable_range(operand) == Range()
    among = bounds.INTEGERS if operand.whole else bounds.NUMBERS
    declaration = hints.range_declaration(source, operand)
    return Lesson(n, epsilon, among, declaration, operand.values, ends, axis)
