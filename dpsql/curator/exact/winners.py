"""Run the choice of winners. Exact results go straight from the engine into a mechanism."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from dpsql.analysis.values.domains import Group
from dpsql.curator.known import Chosen, Rules
from dpsql.engines import Reading
from dpsql.kernel.accountant import Accountant
from dpsql.mechanisms import bounds, winners
from dpsql.rewrite.rounds import LIMIT_SHARE, ChooseWinners
from dpsql.rewrite.winners import ROW
from dpsql.sql.trees import Expr, fill


def choose(
    draw: Accountant, step: ChooseWinners, groups: Sequence[Group], measure: Reading
) -> Chosen:
    """ε-DP in all: what is spent on learning is taken from the choice itself."""
    ranking, sign = step.ranking, 1 if step.ranking.largest else -1
    places = min(ranking.places, len(groups))
    rules = _rules(draw, step, places, len(groups), measure)
    bound = math.ceil(rules.bound * ROW)

    sql = fill(step.capped if rules.capped else step.scaled, {"bound": bound})
    exact: dict[int, int] = dict(measure(sql))
    races: dict[Group, dict[int, int]] = defaultdict(dict)
    for n, group in enumerate(groups):
        races[group[:-1] if ranking.mode else ()][n] = sign * exact.get(n, 0)

    scale = rules.bound * (places if rules.by_max else 1) / max(float(rules.epsilon), 1e-100)
    margin = winners.margin(scale, max(map(len, races.values())))
    unit = 1 if step.is_sum else ROW
    bar = math.ceil(margin * ROW) + unit // 2 if step.has_bar else None
    faint = False
    if rules.by_max:
        found = winners.by_noisy_max(draw, list(races.values()), places, bound, rules.epsilon, bar)
    else:
        (race,) = races.values()
        noisy = winners.noisy_totals(draw, race, bound, rules.epsilon)
        running = noisy
        if bar is not None:  # a count that rounds to 0 takes no place, whatever the others suggest
            filled = winners.not_empty(noisy, bar, scale * ROW)
            running = {n: total for n, total in filled.items() if total > unit // 2}
        found = winners.ranked(running, places, unit)
        faint = any(sign * noisy[n] < margin * ROW for n in found)

    kept = range(len(groups)) if ranking.mode else sorted(found)
    standings = [found.get(n, 0) if ranking.largest else places + 1 - found[n] for n in kept]
    left = tuple(groups[n] for n in kept)
    return Chosen(left, standings, rules, margin, places * len(races), len(found), faint)


def _rules(
    draw: Accountant, step: ChooseWinners, places: int, groups: int, measure: Reading
) -> Rules:
    def learn(sql: Expr, share: Fraction, before: Rules, declared: int | None = None) -> Rules:
        people = {(low, high): count for _, low, high, count in measure(sql) if low is not None}
        search = bounds.SUM_LIMITS if step.is_sum else bounds.ROW_LIMITS
        most, spare = step.epsilon * share, groups / before.epsilon
        if declared:
            found = bounds.tighten(draw, people, search, most, spare=spare, declared=declared)
        else:
            found = bounds.learn(draw, people, search, most, spare=spare, both_ends=False)
        bound = found.values.high if step.is_sum else math.floor(found.values.high)
        left = before.epsilon - found.spent
        return Rules(bound, left, learned=bound != declared, sure=found.sure)

    limit = Rules(step.limit or math.inf, step.epsilon)
    if step.learns_limit:
        limit = learn(step.learn_limit, LIMIT_SHARE, limit, step.limit)
    if step.side_by_side:
        return replace(limit, by_max=True)
    if step.cap and step.needs_limit:
        limit = replace(limit, bound=min(limit.bound, step.cap * groups))
    if not step.is_sum and winners.rounds_away(limit.bound, limit.epsilon):
        return limit

    cap = replace(limit, bound=step.cap, learned=False, sure=True) if step.cap else limit
    lowest = max(limit.bound / groups, 0 if step.is_sum else 1)
    if not step.cap and (math.isinf(limit.bound) or 2 * places * lowest < limit.bound):
        cap = learn(step.learn_cap, step.cap_share, limit)
        limit = replace(limit, epsilon=cap.epsilon)
        if cap.bound >= limit.bound or (step.limit and not cap.sure):
            cap = limit
    if winners.max_is_better(places, cap.bound, limit.bound):
        return replace(cap, capped=True, by_max=True)
    return limit
