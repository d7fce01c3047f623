"""The note on how far a choice of winners can be trusted."""

import math
from collections.abc import Iterator

from dpsql.curator.known import Chosen
from dpsql.curator.notes.numbers import number
from dpsql.mechanisms import winners
from dpsql.privacy.statistic import Statistic
from dpsql.rewrite.rounds import ChooseWinners


def of_winners(step: ChooseWinners, chosen: Chosen) -> str:
    return " ".join(_sentences(step, chosen))


def _sentences(step: ChooseWinners, chosen: Chosen) -> Iterator[str]:
    ranking, rules, margin = step.ranking, chosen.rules, chosen.margin
    filled, places = chosen.filled, chosen.places
    how = "a noisy max" if rules.by_max else "noisy totals"
    close = _amount(step, margin if rules.by_max else margin * winners.WIDER_FOR_TOTALS)
    yield (
        f"{ranking.score.label}: the winners are chosen by {how}. A call closer than about {close} "
        f"can be wrong, so among {'values' if ranking.mode else 'groups'} with less than that it "
        "is mostly noise."
    )
    if chosen.faint:
        yield "Some of these winners are that small. Use a larger ε, or ask for fewer."
    elif filled < places:
        what = f"Only {filled} of the first {places} places could be filled, as no other group"
        what = what if filled else "No place could be filled, as no group"
        if ranking.mode:
            what = f"It is NULL {'where' if step.side_by_side else 'as'} no value"
        yield (
            f"{what} seems to have over {_amount(step, margin)}, which at this ε cannot be told "
            "from none."
        )
    if rules.learned:
        each = "for each value" if ranking.mode else "in each group"
        held = f"{_amount(step, rules.bound)} {each if rules.capped else 'in all'}"
        if ranking.score.statistic is Statistic.PEOPLE:
            held = f"{rules.bound:,} group{'s' * (rules.bound != 1)}"
        yield f"Each person is held to a learned limit of {held}."
    if not rules.sure:
        yield (
            "With so few people for this ε that bound is unsure, and the answer may be far off. "
            f"The owner can declare it: {step.declaration}."
        )


def _amount(step: ChooseWinners, rows: float) -> str:
    score = step.ranking.score
    if step.is_sum:
        return number(float(f"{rows * score.operand.values.high:.3g}"))
    one, many = ("person", "people") if score.statistic is Statistic.PEOPLE else ("row", "rows")
    return f"1 {one}" if rows <= 1 else f"{number(math.ceil(rows))} {many}"
