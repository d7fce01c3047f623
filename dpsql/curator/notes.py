"""What an analyst should know to read an answer, from public and released values only."""

from dpsql.privacy.selection import Ballot
from dpsql.privacy.tally import Shape, Tally
from dpsql.rewrite.plan import Lesson

CLIPPING = "Intervals cover the noise, not what a learned bound cuts off."


def selected(ballot: Ballot) -> str:
    return (
        f"The groups are not public, so those of fewer than about {ballot.threshold:,.6g} people "
        "are withheld, and larger ones may be if their people are in other groups too."
    )


def range_(tally: Tally, sure: bool, lesson: Lesson) -> str:
    return _learned(f"values are clipped to a learned range, {tally.values}", tally, sure, lesson)


def limit(tally: Tally, sure: bool, lesson: Lesson) -> str:
    rows = tally.rows or 1
    if tally.shape is Shape.SUM:
        amount = f"{rows * tally.values.magnitude:,.6g} in all"
    else:
        amount = f"{rows:,} {'group' if tally.shape is Shape.PEOPLE else 'row'}{'s' * (rows != 1)}"
    return _learned(f"a person counts for at most {amount}, a learned limit", tally, sure, lesson)


def _learned(finding: str, tally: Tally, sure: bool, lesson: Lesson) -> str:
    doubt = (
        " With so few people for this ε the bound is unsure, and the answer may be far off. "
        f"The owner can declare it: {lesson.declaration}."
    )
    return f"{tally.label}: {finding}.{'' if sure else doubt}"
