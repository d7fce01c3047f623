"""Bounds estimation: find a range or an L1 contribution bound that the owner did not declare.

    5,000 people whose totals lie between 1 and 900, and one at 10³⁰  →  a bound near 900

Noisy counts of the people set the ε and the prior of a noisy max over a histogram's bins. ε that
the estimation does not spend passes to the quantity's own measurement.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction

from dpsql.kernel.contributions import Contributions, Norms
from dpsql.kernel.distinct import DistinctCounts
from dpsql.kernel.histograms import Extremes, Histogram
from dpsql.kernel.lookahead import NormsAndSums, limits
from dpsql.kernel.table import PrivateTable
from dpsql.kernel.vectors import Shape
from dpsql.mechanisms import hints, histograms
from dpsql.mechanisms.draft import Draft
from dpsql.mechanisms.table import Mechanism, Meter, NoisyTable, Output, Quantity, Released
from dpsql.mechanisms.words import share
from dpsql.privacy.range import Range
from dpsql.sql.trees import Expr

_TRUSTED = 10  # rows
_ONE_BOUND, _ALL_BOUNDS = Fraction(2, 5), Fraction(3, 5)  # the most, of a quantity's ε
# A sum whose L1 bound is estimated next is clipped there, so its range need only place the grid.
_ROOM_FOR_SUMS = 64
# Looking ahead gives a row for each group and bound, and takes a pass for each vector.
_GROUPS_AHEAD, _VECTORS_AHEAD = 1000, 6


def is_trusted(declared: float | None) -> bool:
    """Whether a bound on a person's rows is declared, and too low to be far too loose."""
    return declared is not None and declared <= _TRUSTED


def plan(draft: Draft) -> None:
    source, ranges, values, l1 = draft.aggregation.source, list[Unknown](), {}, dict[int, Unknown]()
    for n in (n for statement in draft.sums for n in statement.vectors):
        quantity, operands = draft.quantities[n], draft.users(n)[0].operand.parts
        known, shape = quantity.bounds.ranges, quantity.shape
        axes = [axis for axis, each in enumerate(known) if shape.needs_range and not each.finite]
        if not (count := len(axes) + (not is_trusted(quantity.bounds.l1))):
            continue
        most = quantity.share * min(_ONE_BOUND, _ALL_BOUNDS / count)
        for axis, operand in ((axis, operands[axis]) for axis in axes):
            search = histograms.INTEGERS if operand.whole else histograms.NUMBERS
            hint = hints.range_declaration(source, operand)
            both_ends = shape is not Shape.SUM and known[axis] == Range()
            ranges.append(Unknown(n, most, search, hint, operand.values, both_ends, axis))
            values[len(ranges)] = operand.value
        if not is_trusted(quantity.bounds.l1):
            search = histograms.SUM_BOUNDS if quantity.bounds_amount else histograms.ROW_BOUNDS
            l1[n] = Unknown(n, most, search, hints.limit_declaration(source))
        draft.quantities[n] = replace(quantity, share=quantity.share - most * count)
        draft.estimated.add(n)
    if ranges:
        draft.mechanisms.append(EstimateRanges(tuple(ranges), Extremes(draft.rows, values)))
    for statement in draft.sums:
        numbers = tuple(n for n in statement.vectors if n in l1)
        if unknowns := tuple(l1[n] for n in numbers):
            if not isinstance(statement, Contributions):
                draft.mechanisms.append(EstimateL1(unknowns, DistinctCounts(statement)))
                continue
            groups = len(draft.groups or ())
            few = len(statement.scaled) <= _VECTORS_AHEAD and groups <= _GROUPS_AHEAD
            ahead = NormsAndSums(statement, numbers) if few and not draft.keeps_steps else None
            draft.mechanisms.append(EstimateL1(unknowns, Norms(statement, numbers), ahead))


@dataclass(frozen=True)
class Unknown:
    """One bound to estimate."""

    quantity: int
    epsilon: Fraction  # the most
    search: histograms.Search
    declaration: str | None  # what the owner could write to make it needless
    within: Range = field(default_factory=Range)  # what is known of it already
    both_ends: bool = False
    axis: int = 0  # 1 for the second value of a pair

    def keep(self, quantity: Quantity, found: histograms.Estimate, released: Released) -> None:
        left = self.epsilon - found.spent
        released.quantities[self.quantity] = replace(quantity, share=quantity.share + left)
        if not found.sure and not self.within.finite:
            released.unsure.setdefault(self.quantity, []).append(self.declaration)


@dataclass(frozen=True)
class _Estimation(Mechanism):
    unknowns: tuple[Unknown, ...]

    def remarks(self, table: NoisyTable, output: Output) -> Iterable[str]:
        if any(each.quantity == output.quantity for each in self.unknowns) and not output.quantile:
            yield "more if people are few, as learning a bound then takes more of ε"

    def _lines(self, table: NoisyTable) -> Iterator[str]:
        for each in self.unknowns:
            n = each.quantity
            yield f"  quantity {n}, {table.quantities[n].label}: up to {share(each.epsilon)}"
        yield "  sensitivity 1 (each person is in one bin), noisy counts and a noisy max"
        yield "  what is not needed of that ε goes to the quantity"

    def _usually(self, quantities: dict[int, Quantity], tested: set[int]) -> dict[int, Quantity]:
        found = dict(quantities)
        for each in self.unknowns:
            n = each.quantity
            left = each.epsilon - histograms.usual_cost(each.epsilon, declared=n in tested)
            found[n] = replace(found[n], share=found[n].share + left)
        return found


@dataclass(frozen=True)
class EstimateRanges(_Estimation):
    statement: Extremes

    def run(self, private: PrivateTable, released: Released) -> None:
        for number, each in enumerate(self.unknowns, 1):
            quantity, people = released.quantities[each.quantity], Histogram(self.statement, number)
            spare = histograms.spare_people(len(released.groups), quantity.epsilon + each.epsilon)
            if quantity.shape.ranked:  # its range adds no noise, so nobody is better clipped
                spare = Fraction(0)
            found = histograms.estimate(
                private, people, each.search, each.epsilon, spare, each.both_ends
            )
            values = each.within if each.within.finite and not found.sure else found.values
            each.keep(_with_range(quantity, values, each), found, released)

    def explain(self, table: NoisyTable) -> Iterator[str]:
        yield from ["learn ranges:", *self._lines(table), *table.shown(self.statement.template)]

    def foresee(self, table: NoisyTable, meter: Meter) -> None:
        histograms.foresee(meter, self.statement.template, len(self.unknowns))

    def expected(self, table: NoisyTable, quantities: dict[int, Quantity]) -> dict[int, Quantity]:
        return self._usually(quantities, set())


@dataclass(frozen=True)
class EstimateL1(_Estimation):
    statement: Norms | DistinctCounts
    ahead: NormsAndSums | None = None  # to be run instead, as it may spare the sums their own read

    def run(self, private: PrivateTable, released: Released) -> None:
        groups = len(released.groups)
        statement = self.ahead if self.ahead and groups <= _GROUPS_AHEAD else self.statement
        bounds = released.bounds(statement.of.vectors)
        for each in self.unknowns:
            quantity = released.quantities[n := each.quantity]
            people, declared = Histogram(statement, n, bounds), quantity.bounds.l1
            spare = histograms.spare_people(groups, quantity.epsilon + each.epsilon)
            if declared is None:
                found = histograms.estimate(private, people, each.search, each.epsilon, spare)
            else:
                found = histograms.tighten(
                    private, people, each.search, each.epsilon, spare, declared
                )
            released.people[n], l1 = found.people, found.values.high
            if quantity.shape.of_people:
                l1 = min(l1, max(1, groups))
            l1 = l1 if quantity.bounds_amount else math.floor(l1)
            each.keep(quantity.with_bounds(l1=l1), found, released)

    def explain(self, table: NoisyTable) -> Iterator[str]:
        yield from ["learn limits on a person:", *self._lines(table)]
        if self.ahead:
            yield "  it also adds up what the next measurement would give under likely limits"
        opened = {n: each.with_bounds(l1=None) for n, each in table.quantities.items()}
        yield from table.shown(self._sql, opened)

    def foresee(self, table: NoisyTable, meter: Meter) -> None:
        instead, tried = (self.statement.template, limits()) if self.ahead else (None, None)
        histograms.foresee(meter, self._sql, len(self.unknowns), instead=instead, table=tried)

    def expected(self, table: NoisyTable, quantities: dict[int, Quantity]) -> dict[int, Quantity]:
        return self._usually(quantities, self._tested(table))

    def remarks(self, table: NoisyTable, output: Output) -> Iterable[str]:
        if output.quantity in self._tested(table) and not output.quantile:
            yield "less if max_rows proves far too loose"
        yield from super().remarks(table, output)

    @property
    def _sql(self) -> Expr:
        return (self.ahead or self.statement).template

    def _tested(self, table: NoisyTable) -> set[int]:
        """The quantities whose bound is declared."""
        return {u.quantity for u in self.unknowns if table.quantities[u.quantity].bounds.l1}


def _with_range(quantity: Quantity, estimated: Range, unknown: Unknown) -> Quantity:
    room = _ROOM_FOR_SUMS if quantity.bounds_amount and quantity.bounds.l1 is None else 1
    low, high = estimated.low * room, estimated.high * room
    whole = unknown.search == histograms.INTEGERS
    ranges = list(quantity.bounds.ranges)
    found = Range(math.trunc(low), math.trunc(high)) if whole else Range(low, high)
    ranges[unknown.axis] = found.within(unknown.within)
    return quantity.with_bounds(ranges=tuple(ranges), room=room)
