"""The notes of a noisy table: its groups, its learned bounds and its noise."""

from collections.abc import Iterator

from dpsql.curator.cells import moment
from dpsql.curator.known import Known
from dpsql.curator.notes.left_out import of_left_out
from dpsql.curator.notes.means import of_mean
from dpsql.curator.notes.numbers import number
from dpsql.curator.notes.quantiles import of_quantile
from dpsql.curator.notes.winners import of_winners
from dpsql.mechanisms import bounds
from dpsql.mechanisms.tally import Tally
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic
from dpsql.rewrite.rounds import FindQuantiles, NoisyTable


def notes(table: NoisyTable, known: Known) -> Iterator[str]:
    if known.left_out:
        yield of_left_out(known.left_out)
    if table.groups == ():
        yield "None of the groups that the policy declares passes this query's filter."
    if table.groups is None:
        yield (
            f"The groups are not public, so those of fewer than about {number(known.threshold)} "
            "people are withheld, and larger ones may be if their people are in other groups too."
        )
        if not (known.groups or known.chosen):
            more = ", or spend more ε" * (known.threshold > 2)  # no ε shows a group of one
            yield f"No group was large enough to show. Group by something coarser{more}."
        if table.sets is not None and table.outputs:
            yield "Totals cover the groups shown, and leave out those that are withheld."
    if table.contest and known.chosen:
        yield of_winners(table.contest, known.chosen)
    if table.keys and not known.groups:
        return
    findings = {n: " and ".join(_findings(t, known.tallies[n])) for n, t in table.tallies.items()}
    changed = [n for n, found in findings.items() if found]
    for n in changed:
        note = f"{known.tallies[n].label}: {findings[n]}."
        if n in known.unsure:
            note += (
                " With so few people for this ε that bound is unsure, and the answer may be far "
                f"off, even outside its interval. {_remedy(known.unsure[n])}"
            )
        elif _cuts_deep(table.tallies[n], known.tallies[n], known.heads.get(n), len(known.groups)):
            note += (
                " With so many groups for so few people that limit is low, and may cut off much "
                "of the answer. Ask for fewer groups."
            )
        yield note
    if any(each.has_interval and each.tally in changed for each in table.outputs):
        yield "Intervals cover the noise, not what a learned bound cuts off."
    for mean in (each for each in table.outputs if each.statistic is Statistic.MEAN):
        yield from of_mean(mean.label, known.tallies[mean.tally], known.terms[mean.tally])
    if table.may_use_delta and any(tally.rho for tally in known.tallies.values()):
        yield "The noise is Gaussian, which is smaller here than Laplace noise and spends δ."
    for step in table.rounds:
        if isinstance(step, FindQuantiles):
            for quantile, found in known.quantiles[step.tally].items():
                note = of_quantile(quantile, found, known.tallies[step.tally])
                yield f"{step.quantiles[quantile]}: {note}"


def _findings(planned: Tally, tally: Tally) -> Iterator[str]:
    rows = tally.rows or 1
    limit_clips_first = tally.limits_amount and planned.rows != rows <= 1
    learned = [
        now for before, now in zip(planned.ranges, tally.ranges, strict=True) if now != before
    ]
    if learned and not limit_clips_first:
        ranges = "learned ranges" if learned[1:] else "a learned range"
        spans = " and ".join(_span(each, tally) for each in learned)
        yield f"values are clipped to {ranges} of {spans}"
    if planned.rows != rows or tally.spread > 1:
        unit = "value" if tally.distinct else "group" if tally.shape.of_people else "row"
        amount = f"{rows:,} {unit}{'s' * (rows != 1)}"
        if tally.limits_amount:
            amount = f"{number(rows * tally.values.magnitude)} in all"
        limit = f"a learned limit of {amount}" if planned.rows != rows else amount
        if tally.spread > 1:
            limit += f", down to {1 / tally.spread:.0%} of that if all is in one group"
        yield f"each person is held to {limit}"


def _cuts_deep(planned: Tally, tally: Tally, heads: int | None, groups: int) -> bool:
    """Whether a learned limit may clip a tenth of the people, to spare the groups noise."""
    if heads is None or planned.rows == tally.rows or groups <= 1:
        return False
    return 10 * bounds.spare_people(groups, tally.epsilon) > heads


def _remedy(declarations: list[str | None]) -> str:
    remedies = []
    if lines := "; ".join(filter(None, declarations)):
        remedies.append(f"The owner can declare it: {lines}.")
    if None in declarations:
        remedies.append("You can bound the value yourself, as in least(greatest(x, 0), 100).")
    return " ".join(remedies)


def _span(values: Range, tally: Tally) -> str:
    if tally.spacing.days:
        return f"{moment(values.low).date()} to {moment(values.high).date()}"
    return f"{number(values.low)} to {number(values.high)}"
