"""Run the choice of winners. Exact results go straight from the engine into a mechanism."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dpsql.analysis.values.domains import Group
from dpsql.engines import Reading
from dpsql.privacy import bounds, winners
from dpsql.privacy.statistic import Statistic
from dpsql.rewrite.winners import LIMIT_SHARE, ROW, ChooseWinners
from dpsql.sql.data import DataColumn
from dpsql.sql.trees import Expr, fill


@dataclass(frozen=True)
class Chosen:
    """What the round releases."""

    groups: tuple[Group, ...]  # those that are still of use
    columns: list[DataColumn]
    notes: list[str]


@dataclass(frozen=True)
class _Rules:
    """How the winners are to be chosen. It follows from public and released values."""

    bound: float  # on a person, in rows
    epsilon: Fraction  # what learning has left
    capped: bool = False  # the bound holds in each group, and not in all together
    by_max: bool = False
    learned: bool = False
    sure: bool = True


def choose(step: ChooseWinners, groups: Sequence[Group], measure: Reading) -> Chosen:
    """ε-DP in all: what is spent on learning is taken from the choice itself."""
    if not groups:
        return Chosen((), columns(step), [])
    ranking, sign = step.ranking, 1 if step.ranking.largest else -1
    places = min(ranking.places, len(groups))
    rules = _rules(step, places, len(groups), measure)
    bound = math.ceil(rules.bound * ROW)

    sql = fill(step.capped if rules.capped else step.scaled, {"bound": bound})
    exact: dict[int, int] = dict(measure(sql))
    races: dict[Group, dict[int, int]] = defaultdict(dict)
    for n, group in enumerate(groups):
        races[group[:-1] if ranking.mode else ()][n] = sign * exact.get(n, 0)

    scale = rules.bound * (places if rules.by_max else 1) / max(float(rules.epsilon), 1e-100)
    margin = winners.margin(scale, max(map(len, races.values())))
    unit = 1 if _is_sum(step) else ROW
    bar = math.ceil(margin * ROW) + unit // 2 if step.has_bar else None
    faint = False
    if rules.by_max:
        found = winners.by_noisy_max(list(races.values()), places, bound, rules.epsilon, bar)
    else:
        (race,) = races.values()
        noisy = winners.noisy_totals(race, bound, rules.epsilon)
        running = noisy
        if bar is not None:  # a count that rounds to 0 takes no place, whatever the others suggest
            filled = winners.not_empty(noisy, bar, scale * ROW)
            running = {n: total for n, total in filled.items() if total > unit // 2}
        found = winners.ranked(running, places, unit)
        faint = any(sign * noisy[n] < margin * ROW for n in found)

    kept = range(len(groups)) if ranking.mode else sorted(found)
    standings = [found.get(n, 0) if ranking.largest else places + 1 - found[n] for n in kept]
    notes = _notes(step, rules, margin, len(found), places * len(races), faint=faint)
    return Chosen(tuple(groups[n] for n in kept), columns(step, standings), [" ".join(notes)])


def columns(step: ChooseWinners, standings: Sequence[int] = ()) -> list[DataColumn]:
    """What stands in for the score: numbers that sort as it would, and 0 for a loser."""
    return [DataColumn(name, "BIGINT", standings) for name in step.columns]


def _rules(step: ChooseWinners, places: int, groups: int, measure: Reading) -> _Rules:
    def learn(sql: Expr, share: Fraction, before: _Rules, declared: int | None = None) -> _Rules:
        people = {(low, high): count for _, low, high, count in measure(sql) if low is not None}
        search = bounds.SUM_LIMITS if _is_sum(step) else bounds.ROW_LIMITS
        most, spare = step.epsilon * share, groups / before.epsilon
        if declared:
            found = bounds.tighten(people, search, most, spare=spare, declared=declared)
        else:
            found = bounds.learn(people, search, most, spare=spare, both_ends=False)
        bound = found.values.high if _is_sum(step) else math.floor(found.values.high)
        left = before.epsilon - found.spent
        return _Rules(bound, left, learned=bound != declared, sure=found.sure)

    limit = _Rules(step.limit or math.inf, step.epsilon)
    if step.learns_limit:
        limit = learn(step.learn_limit, LIMIT_SHARE, limit, step.limit)
    if step.side_by_side:
        return replace(limit, by_max=True)
    if step.cap and step.needs_limit:
        limit = replace(limit, bound=min(limit.bound, step.cap * groups))
    if not _is_sum(step) and winners.rounds_away(limit.bound, limit.epsilon):
        return limit

    cap = replace(limit, bound=step.cap, learned=False, sure=True) if step.cap else limit
    lowest = max(limit.bound / groups, 0 if _is_sum(step) else 1)
    if not step.cap and (math.isinf(limit.bound) or 2 * places * lowest < limit.bound):
        cap = learn(step.learn_cap, step.cap_share, limit)
        limit = replace(limit, epsilon=cap.epsilon)
        if cap.bound >= limit.bound or (step.limit and not cap.sure):
            cap = limit
    if winners.max_is_better(places, cap.bound, limit.bound):
        return replace(cap, capped=True, by_max=True)
    return limit


def _notes(
    step: ChooseWinners, rules: _Rules, margin: float, filled: int, places: int, *, faint: bool
) -> Iterator[str]:
    ranking = step.ranking
    how = "a noisy max" if rules.by_max else "noisy totals"
    close = _amount(step, margin if rules.by_max else margin * winners.WIDER_FOR_TOTALS)
    yield (
        f"{ranking.score.label}: the winners are chosen by {how}. A call closer than about {close} "
        f"can be wrong, so among {'values' if ranking.mode else 'groups'} with less than that it "
        "is mostly noise."
    )
    if faint:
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
    if _is_sum(step):
        return f"{float(f'{rows * score.operand.values.high:.3g}'):,g}"
    one, many = ("person", "people") if score.statistic is Statistic.PEOPLE else ("row", "rows")
    return f"1 {one}" if rows <= 1 else f"{math.ceil(rows):,.6g} {many}"


def _is_sum(step: ChooseWinners) -> bool:
    return step.ranking.score.statistic is Statistic.SUM
