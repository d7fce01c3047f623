"""What an analyst should know to read an answer, from public and released values only."""

from collections.abc import Iterator, Mapping

from dpsql.privacy.tally import Shape, Tally
from dpsql.rewrite.steps import NoisyTable, SelectGroups


def notes(
    table: NoisyTable, learned: Mapping[int, Tally], unsure: Mapping[int, list[str]]
) -> Iterator[str]:
    """`unsure` has, for a tally, what the owner could declare in place of each doubtful bound."""
    if table.groups == ():
        yield "None of the groups that the policy declares passes this query's filter."
    for step in table.rounds:
        if isinstance(step, SelectGroups):
            yield (
                "The groups are not public, so those of fewer than about "
                f"{step.ballot.threshold:,.6g} people are withheld, and larger ones may be if "
                "their people are in other groups too."
            )
    changed = [n for n, tally in table.tallies.items() if learned[n] != tally]
    for n in changed:
        note = f"{learned[n].label}: {' and '.join(_findings(table.tallies[n], learned[n]))}."
        if declarations := unsure.get(n):
            note += (
                " With so few people for this ε that bound is unsure, and the answer may be far "
                f"off. The owner can declare it: {'; '.join(declarations)}."
            )
        yield note
    if changed:
        yield "Intervals cover the noise, not what a learned bound cuts off."


def _findings(planned: Tally, tally: Tally) -> Iterator[str]:
    rows = tally.rows or 1
    limit_clips_first = tally.shape is Shape.SUM and planned.rows is None and rows <= 1
    if tally.values != planned.values and not limit_clips_first:
        yield f"values are clipped to a learned range of {tally.values}"
    if planned.rows is None:
        unit = "group" if tally.shape is Shape.PEOPLE else "row"
        amount = f"{rows:,} {unit}{'s' * (rows != 1)}"
        if tally.shape is Shape.SUM:
            amount = f"{rows * tally.values.magnitude:,.6g} in all"
        yield f"each person is held to a learned limit of {amount}"
