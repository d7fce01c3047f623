"""Choose the tallies and rounds of a noisy table, and split its cost among them.

The shares are exact fractions that add up to the cost, so basic composition covers the table.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from dpsql.analysis.aggregation import Aggregate, Aggregation, Operand, Private
from dpsql.analysis.values.domains import MAX_GROUPS, Group, listed_keys
from dpsql.errors import InternalError
from dpsql.privacy import bounds
from dpsql.privacy.estimators import shape_for
from dpsql.privacy.range import Range
from dpsql.privacy.selection import ballot
from dpsql.privacy.statistic import Quantile, Statistic
from dpsql.privacy.tally import Shape, Tally
from dpsql.rewrite import distinct, hints, measure, search
from dpsql.rewrite.steps import (
    FindQuantiles,
    LearnLimits,
    LearnRanges,
    Lesson,
    Measure,
    NoisyTable,
    Output,
    Round,
    SelectGroups,
)

SELECTION_SHARE = Fraction(1, 3)  # of the query's ε
LEARNING_SHARE = Fraction(15, 100)  # of a tally's ε, for a limit or for a range's magnitude
BOTH_ENDS_SHARE = Fraction(20, 100)
COUNT_SHARE = Fraction(20, 100)  # of what learning leaves, for the count that quantiles need
WIDE_FILTER = 10_000  # a filter this wide may only keep out nonsense, so a range is learned in it


@dataclass(frozen=True)
class _Part:
    """A tally, with all else that its share of ε pays for."""

    operand: Operand
    tally: Tally
    ranges: tuple[Lesson, ...]
    limit: Lesson | None
    quantiles: Mapping[Quantile, str]
    for_each_quantile: Fraction


def noisy_table(aggregation: Aggregation, epsilon: Fraction, delta: Fraction) -> NoisyTable:
    source, rounds = aggregation.source, list[Round]()
    if aggregation.sets is not None and not all(each.adds_up for each in aggregation.aggregates):
        raise InternalError("Totals were asked of an aggregate that does not add up.")
    if (groups := _public_groups(aggregation)) is None:
        if not delta:
            raise hints.needs_delta(aggregation)
        share = epsilon * SELECTION_SHARE if aggregation.aggregates else epsilon
        rules = ballot(share, delta, source.max_rows)
        rounds.append(SelectGroups(measure.votes(aggregation, rules.votes), rules))
        epsilon -= share

    shared: dict[tuple[Operand, Shape | None], list[Aggregate]] = {}
    for each in aggregation.aggregates:
        shared.setdefault((each.operand, _own_shape(each, source)), []).append(each)
    weights = [len({each.quantile for each in users}) for users in shared.values()]
    parts = {
        n: _part(aggregation, n, users, epsilon * weight / sum(weights))
        for n, (users, weight) in enumerate(zip(shared.values(), weights, strict=True), 1)
    }
    rounds += _rounds(aggregation, parts, None if groups is None else len(groups))
    outputs = tuple(
        Output(each.field, each.statistic, n, each.quantile, each.swapped)
        for n, users in enumerate(shared.values(), 1)
        for each in users
    )
    return NoisyTable(
        aggregation.name,
        tuple(key.field for key in aggregation.keys),
        aggregation.domains,
        groups,
        {n: part.tally for n, part in parts.items()},
        tuple(rounds),
        outputs,
        aggregation.sets,
    )


def selects_groups(aggregation: Aggregation) -> bool:
    """Whether its groups cannot all be listed. A query for keys alone asks which have rows."""
    listed = listed_keys(aggregation.domains)
    if listed < len(aggregation.keys) or (listed and not aggregation.aggregates):
        return True
    return math.prod(len(domain.keys) for domain in aggregation.domains) > MAX_GROUPS


def _own_shape(aggregate: Aggregate, source: Private) -> Shape | None:
    """The shape of an aggregate that cannot share a tally with the sums of its operand."""
    if aggregate.statistic.extreme and source.person and source.max_rows != 1:
        return Shape.EXTREMES
    if aggregate.statistic.ranked:
        return Shape.RANKS
    return Shape.PEOPLE if aggregate.statistic is Statistic.PEOPLE else None


def _part(aggregation: Aggregation, n: int, users: list[Aggregate], epsilon: Fraction) -> _Part:
    source, operand = aggregation.source, users[0].operand
    shape = _own_shape(users[0], source) or shape_for([each.statistic for each in users])
    once_each = source.person is None or (shape.of_people and not aggregation.keys)
    rows = 1 if once_each else source.max_rows
    offered = operand.distinct is not None

    values = [_usable_range(each) for each in operand.parts]
    ranges = tuple(
        _range_lesson(source, n, axis, each, shape, epsilon / len(values))
        for axis, each in enumerate(operand.parts)
        if shape.needs_range and not values[axis].finite
    )
    limit = None
    if rows is None:
        among = bounds.SUM_LIMITS if shape is Shape.SUM and not offered else bounds.ROW_LIMITS
        limit = Lesson(n, epsilon * LEARNING_SHARE, among, hints.limit_declaration(source))
    left = epsilon - sum(lesson.epsilon for lesson in (*ranges, limit) if lesson)

    label, scaled = ", ".join(each.label for each in users), not (once_each or offered)
    tally = Tally(label, shape, values[0], operand.whole, rows, scaled, left, offered)
    tally = replace(tally, others=values[1] if operand.other else None, spacing=operand.spacing)
    quantiles = {each.quantile: each.label for each in users if each.quantile}
    if quantiles:
        tally = replace(tally, epsilon=left * COUNT_SHARE)
    for_each = (left - tally.epsilon) / (len(quantiles) or 1)
    return _Part(operand, tally, ranges, limit, quantiles, for_each)


def _usable_range(operand: Operand) -> Range:
    values = operand.values
    if operand.by_filter and values.high - values.low > WIDE_FILTER:
        return Range(0 if values.low >= 0 else -math.inf, 0 if values.high <= 0 else math.inf)
    return values


def _range_lesson(
    source: Private, n: int, axis: int, operand: Operand, shape: Shape, epsilon: Fraction
) -> Lesson:
    ends = shape is not Shape.SUM and _usable_range(operand) == Range()
    share = epsilon * (BOTH_ENDS_SHARE if ends else LEARNING_SHARE)
    among = bounds.INTEGERS if operand.whole else bounds.NUMBERS
    declaration = hints.range_declaration(source, operand)
    return Lesson(n, share, among, declaration, operand.values, ends, axis)


def _rounds(
    aggregation: Aggregation, parts: Mapping[int, _Part], groups: int | None
) -> Iterator[Round]:
    lessons = dict(enumerate((lesson for part in parts.values() for lesson in part.ranges), 1))
    if lessons:
        wanted = {i: parts[each.tally].operand.parts[each.axis] for i, each in lessons.items()}
        yield LearnRanges(measure.ranges(aggregation, wanted), lessons)

    operands = {n: part.operand for n, part in parts.items()}
    tallies = {n: part.tally for n, part in parts.items() if not part.tally.distinct}
    sql = measure.Queries(aggregation, operands, tallies, groups)
    if limits := {n: limit for n in tallies if (limit := parts[n].limit)}:
        yield LearnLimits(sql.limits(limits), limits)
    if tallies:
        yield Measure(sql.totals(), tuple(tallies))

    for n, part in parts.items():
        shape, operand = part.tally.shape, part.operand
        if part.tally.distinct:
            if part.limit:
                yield LearnLimits(distinct.limits(aggregation, n, shape, operand), {n: part.limit})
            yield Measure(distinct.totals(aggregation, n, shape, operand), (n,))
        if part.quantiles:
            histogram = search.histogram(aggregation, n, part.tally, operand)
            yield FindQuantiles(histogram, n, part.quantiles, part.for_each_quantile)


def _public_groups(aggregation: Aggregation) -> tuple[Group, ...] | None:
    if selects_groups(aggregation):
        return None
    domains = aggregation.domains
    positions = [position for domain in domains for position in domain.positions]
    order = sorted(range(len(positions)), key=positions.__getitem__)
    joined = (sum(parts, ()) for parts in itertools.product(*(domain.keys for domain in domains)))
    return tuple(sorted((tuple(texts[i] for i in order) for texts in joined), key=repr))
