"""The notes of a noisy table: those of its mechanisms, and on its bounds and its noise."""

from collections.abc import Iterator, Sequence

import numpy as np

from dpsql.inference.cells import moment
from dpsql.inference.estimators import estimate
from dpsql.mechanisms.histograms import spare_people
from dpsql.mechanisms.table import NoisyTable, Quantity, Released
from dpsql.mechanisms.words import number
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic

_MANY_ROWS = 10  # a person
_LOW = 0.1  # of the range; with both, the quotient has about half the noise or less
_NOISY = 0.02  # a margin, as a share of its mean


def notes(table: NoisyTable, released: Released) -> Iterator[str]:
    if table.groups == ():
        yield "None of the groups that the policy declares passes this query's filter."
    yield from released.notes
    if table.keys and not released.groups:
        return
    findings = {
        n: " and ".join(_findings(t, released.quantities[n])) for n, t in table.quantities.items()
    }
    changed = [n for n, found in findings.items() if found]
    for n in changed:
        note = f"{released.quantities[n].label}: {findings[n]}."
        if n in released.unsure:
            note += (
                " With so few people for this ε that bound is unsure, and the answer may be far "
                f"off, even outside its interval. {_remedy(released.unsure[n])}"
            )
        elif _cuts_deep(
            table.quantities[n],
            released.quantities[n],
            released.people.get(n),
            len(released.groups),
        ):
            note += (
                " With so many groups for so few people that limit is low, and may cut off much "
                "of the answer. Ask for fewer groups."
            )
        yield note
    if any(each.has_interval and each.quantity in changed for each in table.outputs):
        yield "Intervals cover the noise, not what a learned bound cuts off."
    for each in table.outputs:
        if each.statistic is Statistic.MEAN and each.quantity is not None:
            terms = released.terms[each.quantity]
            yield from _of_mean(each.label, released.quantities[each.quantity], terms)
    if table.may_use_delta and any(quantity.rho for quantity in released.quantities.values()):
        yield "The noise is Gaussian, which is smaller here than Laplace noise and spends δ."
    yield from (each.note for each in released.found.values())


def _findings(planned: Quantity, quantity: Quantity) -> Iterator[str]:
    rows = quantity.bounds.l1 or 1
    limit_clips_first = quantity.bounds_amount and planned.bounds.l1 != rows <= 1
    learned = [
        now
        for before, now in zip(planned.bounds.ranges, quantity.bounds.ranges, strict=True)
        if now != before
    ]
    if learned and not limit_clips_first:
        ranges = "learned ranges" if learned[1:] else "a learned range"
        spans = " and ".join(_span(each, quantity) for each in learned)
        yield f"values are clipped to {ranges} of {spans}"
    if planned.bounds.l1 != rows or quantity.bounds.spread > 1:
        unit = (
            "value" if quantity.vector.distinct else "group" if quantity.shape.of_people else "row"
        )
        amount = f"{rows:,} {unit}{'s' * (rows != 1)}"
        if quantity.bounds_amount:
            amount = f"{number(rows * quantity.values.magnitude)} in all"
        limit = f"a learned limit of {amount}" if planned.bounds.l1 != rows else amount
        if quantity.bounds.spread > 1:
            limit += f", down to {1 / quantity.bounds.spread:.0%} of that if all is in one group"
        yield f"each person is held to {limit}"


def _cuts_deep(planned: Quantity, quantity: Quantity, people: int | None, groups: int) -> bool:
    """Whether an estimated bound may clip a tenth of the people, to spare the groups noise."""
    if people is None or planned.bounds.l1 == quantity.bounds.l1 or groups <= 1:
        return False
    return 10 * spare_people(groups, quantity.epsilon) > people


def _of_mean(label: str, quantity: Quantity, groups: Sequence[Sequence[int]]) -> Iterator[str]:
    """On a mean that is far noisier than its sum over its count would be.

    A mean has noise for a person with all their rows at the top of the range, and a sum only for
    the largest total that people seem to have. The analyst is told and not overruled, since that
    estimated total can cut off the few people who hold most of a sum.
    """
    if (
        quantity.vector.distinct
        or quantity.values.low < 0
        or (quantity.bounds.l1 or 1) <= _MANY_ROWS
    ):
        return
    terms = list(zip(*groups, strict=True))[: quantity.shape.terms]
    overall = estimate(Statistic.MEAN, quantity, [[sum(term)] for term in terms], [len(groups)])
    each = estimate(Statistic.MEAN, quantity, terms)
    noisy = np.mean(each.high - each.value > _NOISY * each.value) >= 0.5
    if noisy and overall.high.item() < _LOW * quantity.values.high:
        yield (
            f"{label}: the values lie low in their range, which makes a mean noisy. SUM(x) / "
            "COUNT(*), over rows that have an x, has less noise, but is too low if a few people "
            "hold much of the sum."
        )


def _remedy(declarations: list[str | None]) -> str:
    remedies = []
    if lines := "; ".join(filter(None, declarations)):
        remedies.append(f"The owner can declare it: {lines}.")
    if None in declarations:
        remedies.append("You can bound the value yourself, as in least(greatest(x, 0), 100).")
    return " ".join(remedies)


def _span(values: Range, quantity: Quantity) -> str:
    if quantity.spacing.days:
        return f"{moment(values.low).date()} to {moment(values.high).date()}"
    return f"{number(values.low)} to {number(values.high)}"
