"""Choose the tallies and rounds of a noisy table, and split its cost among them.

The shares are exact fractions that add up to the cost, so basic composition covers the table.
"""

import itertools
import math
from fractions import Fraction

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregate, Aggregation, Operand, Private
from dpsql.analysis.domains import MAX_GROUPS, Group
from dpsql.analysis.refusal import refusal
from dpsql.errors import RefusedError
from dpsql.policy.section import dotted
from dpsql.privacy import bounds
from dpsql.privacy.estimators import shape_for
from dpsql.privacy.range import Range
from dpsql.privacy.selection import ballot
from dpsql.privacy.statistic import Statistic
from dpsql.privacy.tally import Shape, Tally
from dpsql.rewrite import measure
from dpsql.rewrite.steps import (
    LearnLimits,
    LearnRanges,
    Lesson,
    Measure,
    NoisyTable,
    Output,
    Round,
    SelectGroups,
)
from dpsql.sql.trees import to_sql, unqualified

SELECTION_SHARE = Fraction(1, 3)  # of the query's ε
LEARNING_SHARE = Fraction(15, 100)  # of a tally's ε, for a limit or for a range's magnitude
BOTH_ENDS_SHARE = Fraction(20, 100)
WIDE_FILTER = 10_000  # a filter this wide may only keep out nonsense, so a range is learned in it


def noisy_table(aggregation: Aggregation, epsilon: Fraction, delta: Fraction) -> NoisyTable:
    source, rounds = aggregation.source, list[Round]()
    if (groups := _public_groups(aggregation)) is None:
        if not delta:
            raise _needs_delta(aggregation)
        share = epsilon * SELECTION_SHARE if aggregation.aggregates else epsilon
        rules = ballot(share, delta, source.max_rows)
        rounds.append(SelectGroups(measure.votes(aggregation, rules.votes), rules))
        epsilon -= share

    shared: dict[tuple[Operand, bool], list[Aggregate]] = {}
    for each in aggregation.aggregates:
        shared.setdefault((each.operand, each.statistic is Statistic.PEOPLE), []).append(each)
    tallies, operands, ranges, limits = {}, {}, dict[int, Lesson](), dict[int, Lesson]()
    for n, ((operand, _), users) in enumerate(shared.items(), 1):
        operands[n] = operand
        tallies[n], range_, limit = _tally(aggregation, users, epsilon / len(shared))
        ranges |= {n: range_} if range_ else {}
        limits |= {n: limit} if limit else {}

    sql = measure.Queries(aggregation, operands, tallies, None if groups is None else len(groups))
    rounds += [LearnRanges(sql.ranges(ranges), ranges)] if ranges else []
    rounds += [LearnLimits(sql.limits(limits), limits)] if limits else []
    rounds += [Measure(sql.totals())] if tallies else []
    outputs = tuple(
        Output(each.field, each.statistic, n)
        for n, users in enumerate(shared.values(), 1)
        for each in users
    )
    keys = tuple(key.field for key in aggregation.keys)
    return NoisyTable(
        aggregation.name, keys, aggregation.domains, groups, tallies, tuple(rounds), outputs
    )


def _tally(
    aggregation: Aggregation, users: list[Aggregate], epsilon: Fraction
) -> tuple[Tally, Lesson | None, Lesson | None]:
    """The tally for aggregates of one operand, and the range and limit that it must learn."""
    source, operand = aggregation.source, users[0].operand
    shape = shape_for([each.statistic for each in users])
    once_each = source.person is None or (shape is Shape.PEOPLE and not aggregation.keys)
    rows = 1 if once_each else source.max_rows

    values, range_, limit = operand.values, None, None
    if operand.by_filter and values.high - values.low > WIDE_FILTER:
        values = Range(0 if values.low >= 0 else -math.inf, 0 if values.high <= 0 else math.inf)
    if not shape.counts and not values.finite:
        ends = shape.terms > 1 and math.isinf(values.low) and math.isinf(values.high)
        share = epsilon * (BOTH_ENDS_SHARE if ends else LEARNING_SHARE)
        search = bounds.INTEGERS if operand.whole else bounds.NUMBERS
        range_ = Lesson(share, search, ends, _range_declaration(source, operand), operand.values)
    if rows is None:
        search = bounds.SUM_LIMITS if shape is Shape.SUM else bounds.ROW_LIMITS
        declaration = f"max_rows = ...  under [{dotted('tables', source.table)}]"
        limit = Lesson(epsilon * LEARNING_SHARE, search, False, declaration, Range())
    left = epsilon - sum(lesson.epsilon for lesson in (range_, limit) if lesson)
    label = ", ".join(each.label for each in users)
    tally = Tally(label, shape, values, operand.whole, rows, not once_each, left)
    return tally, range_, limit


def _public_groups(aggregation: Aggregation) -> tuple[Group, ...] | None:
    """Every group, if all can be listed. A query for keys alone asks which of them have rows."""
    domains = aggregation.domains
    positions = [position for domain in domains for position in domain.positions]
    if len(positions) < len(aggregation.keys) or (positions and not aggregation.aggregates):
        return None
    if math.prod(len(domain.keys) for domain in domains) > MAX_GROUPS:
        return None
    order = sorted(range(len(positions)), key=positions.__getitem__)
    joined = (sum(parts, ()) for parts in itertools.product(*(domain.keys for domain in domains)))
    return tuple(sorted((tuple(texts[i] for i in order) for texts in joined), key=repr))


def _needs_delta(aggregation: Aggregation) -> RefusedError:
    listed = {position for domain in aggregation.domains for position in domain.positions}
    unlisted = [key.written for i, key in enumerate(aggregation.keys) if i not in listed]
    lack, delta = "this query has no δ to find them with", "SET delta = 1e-7 if the budget has some"
    if not aggregation.aggregates and not unlisted:
        hint = f"Add COUNT(*) to see every possible group with its size, or {delta}."
        return refusal(f"which groups have rows is private, and {lack}", hint=hint)
    if not unlisted:
        hint = f"Narrow them with WHERE, or {delta}."
        return refusal(f"there are over {MAX_GROUPS:,} possible groups, and {lack}", hint=hint)
    key = to_sql(unqualified(unlisted[0]))
    columns = unlisted[0].find_all(exp.Column)
    column = dotted(min(columns, key=lambda c: _is_declared(aggregation.source, c)).name)
    hint = (
        f"List them with WHERE {key} IN (...), {delta},\n"
        f"or ask the owner to add  {column} = {{ values = [...] }}  or its min and max."
    )
    return refusal(f"the groups of `{key}` are not public, and {lack}", unlisted[0], hint)


def _range_declaration(source: Private, operand: Operand) -> str:
    names = [c.name for c in operand.value.find_all(exp.Column) if not _is_declared(source, c)]
    section = dotted("tables", source.table, "columns")
    column = dotted(names[-1]) if names else "COLUMN"
    return f"{column} = {{ min = ..., max = ... }}  under [{section}]"


def _is_declared(source: Private, column: exp.Column) -> bool:
    declared = source.columns[column].declared
    return bool(declared.values) or None not in (declared.min, declared.max)
