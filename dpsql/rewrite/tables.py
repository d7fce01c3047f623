"""Choose the rounds of a noisy table, and split its cost among them.

The shares are exact fractions that add up to the cost, so basic composition covers the table.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction

from dpsql.analysis.aggregation import Aggregate, Aggregation
from dpsql.analysis.values.domains import MAX_GROUPS, Group, listed_keys
from dpsql.errors import InternalError
from dpsql.mechanisms import bounds, gaussian, split_votes
from dpsql.mechanisms.gaussian import Concentrated, Rate
from dpsql.mechanisms.selection import ballot
from dpsql.mechanisms.tally import Shape, Tally
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic
from dpsql.rewrite import (
    distinct,
    hints,
    measure,
    measure_ahead,
    quantiles,
    subsamples,
    votes,
    winners,
)
from dpsql.rewrite.people import People
from dpsql.rewrite.rounds import (
    VOTES,
    ChooseNoise,
    FindQuantiles,
    LearnLimits,
    LearnRanges,
    Measure,
    NoisyTable,
    Output,
    Round,
    SelectGroups,
)
from dpsql.rewrite.tallies import Part, counts_rows, part, share_tallies

SELECTION_SHARE = Fraction(1, 3)  # of the table's ε

_MANY_AGGREGATES = 8  # with fewer, and few cells for a person, Gaussian noise is not worth a δ


def noisy_table(
    aggregation: Aggregation,
    epsilon: Fraction,
    delta: Fraction,
    rate: Rate | None = None,
    keeps_steps: bool = True,
) -> NoisyTable:
    """`delta` is for selecting groups. Without a `rate` the noise cannot be Gaussian."""
    if aggregation.sets is not None and not all(each.adds_up for each in aggregation.aggregates):
        raise InternalError("Totals were asked of an aggregate that does not add up.")
    written = aggregation.aggregates
    rounds, tallies, served = list[Round](), dict[int, Tally](), dict[Aggregate, int]()
    if (groups := _public_groups(aggregation)) is None:
        if not delta:
            raise hints.needs_delta(aggregation)
        served = {each: VOTES for each in aggregation.aggregates if _is_vote(each, aggregation)}
        others = tuple(each for each in aggregation.aggregates if each not in served)
        aggregation = replace(aggregation, aggregates=others)
        rounds.append(
            selection := _selection(aggregation, epsilon, delta, rate, counts=bool(served))
        )
        epsilon -= selection.epsilon
        tallies = {VOTES: _votes(served, selection)} if served else {}
    if contest := winners.split(aggregation, epsilon, selected=groups is None):
        choice, aggregation = contest
        rounds.append(choice)
        epsilon -= choice.epsilon

    shared = dict(enumerate(share_tallies(aggregation.aggregates, aggregation.source), 1))
    weight = sum(each.weight for each in shared.values())
    size = None if groups is None else len(groups)
    parts = {
        n: part(aggregation, n, each, epsilon * each.weight / weight, size)
        for n, each in shared.items()
    }
    served |= {a: n for n, each in shared.items() for a in (*each.users, *each.counts)}
    return NoisyTable(
        aggregation.name,
        tuple(key.field for key in aggregation.keys),
        aggregation.domains,
        groups,
        tallies | {n: each.tally for n, each in parts.items()},
        (*rounds, *_rounds(aggregation, parts, size, rate, keeps_steps)),
        tuple(
            Output(a.field, a.statistic, served[a], a.quantile, a.swapped, a.label, counts_rows(a))
            for a in written
            if a in served
        ),
        aggregation.sets,
    )


def selects_groups(aggregation: Aggregation) -> bool:
    """Whether its groups cannot all be listed. A query for keys alone asks which have rows."""
    listed = listed_keys(aggregation.domains)
    if listed < len(aggregation.keys) or (listed and not aggregation.aggregates):
        return True
    sizes = [len(domain.keys) for domain in aggregation.domains]
    return math.prod(sizes) > max([MAX_GROUPS, *sizes])


def has_many_cells(aggregation: Aggregation) -> bool:
    """Whether one person may be in so many groups or tallies that Gaussian noise could pay."""
    rows, operands = aggregation.source.max_rows, {a.operand for a in aggregation.aggregates}
    spread = bool(aggregation.keys and operands) and not bounds.is_trusted(rows)
    return spread or len(operands) >= _MANY_AGGREGATES


def _is_vote(aggregate: Aggregate, aggregation: Aggregation) -> bool:
    if aggregate.statistic is Statistic.PEOPLE:
        aggregate = replace(aggregate, statistic=Statistic.COUNT)
    return counts_rows(aggregate) and aggregation.source.max_rows == 1


def _selection(
    rest: Aggregation, epsilon: Fraction, delta: Fraction, rate: Rate | None, *, counts: bool
) -> SelectGroups:
    """Votes that are also a count take a tally's share, if that is the larger."""
    share = SELECTION_SHARE
    if counts or not rest.aggregates:
        weight = sum(each.weight for each in share_tallies(rest.aggregates, rest.source))
        share = max(share, 1 / Fraction(weight + 1))
    rules = ballot(epsilon * share, delta, rest.source.max_rows)
    concentrated = rate if isinstance(rate, Concentrated) else None
    rules, split = split_votes.offer(rules, concentrated, rest.source.max_rows)
    sql = votes.single(rest, rules.votes, split.many if split and split.poll else None)
    return SelectGroups(sql, rules, split, votes.split(rest) if split else None)


def _votes(counts: Iterable[Aggregate], selection: SelectGroups) -> Tally:
    label, rules = ", ".join(each.label for each in counts), selection.ballot
    tally = Tally(label, Shape.ROWS, Range(1, 1), True, 1, False, rules.epsilon)
    return replace(tally, threshold=rules.threshold)


def _rounds(
    aggregation: Aggregation,
    parts: Mapping[int, Part],
    groups: int | None,
    rate: Rate | None,
    keeps_steps: bool,
) -> Iterator[Round]:
    lessons = dict(enumerate((lesson for part in parts.values() for lesson in part.ranges), 1))
    if lessons:
        wanted = {i: parts[each.tally].operand.parts[each.axis] for i, each in lessons.items()}
        yield LearnRanges(measure.ranges(aggregation, wanted), lessons)

    operands = {n: part.operand for n, part in parts.items()}
    tallies = {n: part.tally for n, part in parts.items() if not part.tally.distinct}
    people = People(aggregation, operands, tallies, groups, keeps_steps)
    if limits := {n: limit for n in tallies if (limit := parts[n].limit)}:
        both = (
            measure_ahead.limits_and_totals(people, limits) if measure_ahead.pays(people) else None
        )
        yield LearnLimits(measure.limits(people, limits), limits, both)
    by_length = None
    if rate and (choice := _choice(people, tuple(limits), rate)):
        yield choice
        if choice.by_length:
            by_length = measure.totals(replace(people, by_length=choice.by_length))
    if tallies:
        yield Measure(measure.totals(people), tuple(tallies), by_length)

    for n, each in parts.items():
        shape, operand = each.tally.shape, each.operand
        if each.tally.distinct:
            if each.limit:
                yield LearnLimits(distinct.limits(aggregation, n, shape, operand), {n: each.limit})
            yield Measure(distinct.totals(aggregation, n, shape, operand), (n,))
        if each.quantiles:
            if any(quantile.of for quantile in each.quantiles):
                found = subsamples.bucket_values(aggregation, operand)
            else:
                found = quantiles.histogram(aggregation, n, each.tally, operand)
            yield FindQuantiles(found, n, each.quantiles, each.for_each_quantile)


def _choice(people: People, learned: tuple[int, ...], rate: Rate) -> ChooseNoise | None:
    """The round that chooses the noise, unless public facts rule the Gaussian out."""
    groups = math.inf if people.groups is None else people.groups
    open_ = {n: tally for n, tally in people.tallies.items() if not tally.searched}
    best = {n: gaussian.at_best(open_[n], groups) for n in open_ if n in learned}
    best = {n: tally for n, tally in best.items() if tally.spread >= gaussian.WORTH_LEARNING}
    if not open_ or gaussian.gain((open_ | best).values(), rate) <= 1:
        return None
    lengths = measure.lengths(replace(people, by_length=tuple(best))) if best else None
    return ChooseNoise(tuple(open_), rate, tuple(best), lengths)


def _public_groups(aggregation: Aggregation) -> tuple[Group, ...] | None:
    if selects_groups(aggregation):
        return None
    domains = aggregation.domains
    if len(domains) == 1:
        return tuple(sorted(domains[0].keys, key=repr))
    positions = [position for domain in domains for position in domain.positions]
    order = sorted(range(len(positions)), key=positions.__getitem__)
    joined = (sum(parts, ()) for parts in itertools.product(*(domain.keys for domain in domains)))
    return tuple(sorted((tuple(texts[i] for i in order) for texts in joined), key=repr))
