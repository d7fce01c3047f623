"""Run the rounds of a noisy table."""

import math
from dataclasses import replace
from typing import assert_never

from dpsql.analysis.values.domains import Group
from dpsql.curator.columns import keys
from dpsql.curator.exact import Exact, bounds, measure_ahead, quantiles, winners
from dpsql.curator.known import Known
from dpsql.curator.sizes import limit_selected
from dpsql.engines import Reading
from dpsql.kernel.accountant import Accountant
from dpsql.kernel.calibration import VOTE
from dpsql.mechanisms import left_out, split_votes
from dpsql.mechanisms.tally import with_noise
from dpsql.rewrite.measure import with_grids, with_open_grids
from dpsql.rewrite.measure_ahead import MAX_GROUPS
from dpsql.rewrite.rounds import (
    VOTES,
    ChooseNoise,
    ChooseWinners,
    CountLeftOut,
    FindQuantiles,
    LearnLimits,
    LearnRanges,
    Measure,
    NoisyTable,
    SelectGroups,
)
from dpsql.rewrite.rows import GROUPS
from dpsql.sql.data import Data
from dpsql.sql.trees import Expr


def run(table: NoisyTable, engine: Reading, draw: Accountant) -> Known:
    """Run them in order. What one releases reaches the next through `known`."""
    known = Known(table.groups or (), dict(table.tallies))
    draw.turn_to(table)
    early: measure_ahead.Ahead | None = None

    def measure(sql: Expr, *more: Data) -> Exact:
        groups = Data(GROUPS, keys(table, known.groups))
        return engine(with_grids(sql, known.tallies), groups, *more)

    for step in table.rounds:
        match step:
            case CountLeftOut(sql, epsilon):
                ((people,),) = measure(sql)
                known.left_out = left_out.released(draw, people, epsilon)
            case SelectGroups():
                votes, known.threshold = _select(draw, step, measure)
                known.groups = tuple(sorted((k for k in votes if _allowed(k, table)), key=repr))
                limit_selected(table, len(known.groups))
            case ChooseWinners():
                if known.groups:
                    known.chosen = winners.choose(draw, step, known.groups, measure)
                    known.groups = known.chosen.groups
            case LearnRanges(sql):
                bounds.learn_ranges(draw, measure(sql), step.lessons, known)
            case LearnLimits(ahead=Expr() as sql) if len(known.groups) <= MAX_GROUPS:
                tallies = {n: t for n, t in known.tallies.items() if n != VOTES and not t.distinct}
                early = measure_ahead.Ahead(sql, tallies, len(known.groups), measure)
                bounds.learn_limits(draw, early.histograms(), step.lessons, known)
            case LearnLimits(sql):
                exact = measure(with_open_grids(sql, known.tallies))
                bounds.learn_limits(draw, exact, step.lessons, known)
            case ChooseNoise():
                bounds.choose_noise(draw, step, known, measure)
            case Measure(sql, numbers, by_length):
                if any(known.tallies[n].spread > 1 for n in numbers):
                    assert by_length is not None
                    sql = by_length
                totals = early.totals({n: known.tallies[n] for n in numbers}) if early else None
                known.terms |= _add_noise(
                    draw, measure(sql) if totals is None else totals, numbers, known
                )
                early = None
            case FindQuantiles(tally=n):
                grown = known.tallies[n].epsilon / table.tallies[n].epsilon  # by what lessons left
                step = replace(step, epsilon=step.epsilon * grown)
                known.quantiles[n] = quantiles.find(
                    draw, step, known.tallies[n], known.terms[n], measure
                )
            case _:
                assert_never(step)
    if VOTES in table.tallies:
        known.terms[VOTES] = [[votes[key]] for key in known.groups]
    return known


def _select(draw: Accountant, step: SelectGroups, measure: Reading) -> tuple[dict[Group, int], int]:
    """The groups to show with their noisy single votes, if any, and the votes that it took."""
    split = step.split
    exact = [] if split and not split.poll else measure(step.sql)
    if split and split.poll:
        people, in_many = (sum(row[column] for row in exact) for column in (-2, -1))
        split = split if split_votes.is_better(draw, people, in_many, split) else None
        exact = [row[:-1] for row in exact]
    if split is None:
        votes = draw.laplace_threshold({row[:-1]: row[-1] for row in exact}, step.ballot)
        return votes, step.ballot.threshold
    draw.buy_rho(step.ballot.epsilon, split.conversion)
    weighted = {row[:-1]: row[-1] for row in measure(step.split_sql)}
    shown = draw.gaussian_threshold(weighted, split.rules)
    return dict.fromkeys(shown, 0), math.ceil(split.rules.threshold / VOTE)


def _add_noise(
    draw: Accountant, exact: Exact, numbers: tuple[int, ...], known: Known
) -> dict[int, list[list[int]]]:
    """One draw for every term of every group, with or without rows."""
    found = {row[0]: row[1:] for row in exact}
    noisy, start = {}, 0
    starts = {}
    for n in numbers:
        starts[n], start = start, start + known.tallies[n].terms
    for n in sorted(numbers, key=lambda n: not known.tallies[n].rho):  # while the ρ is there
        start, width = starts[n], known.tallies[n].terms
        terms = [
            found[group][start + term] if group in found else 0
            for group in range(len(known.groups))
            for term in range(width)
        ]
        terms = with_noise(draw, known.tallies[n], terms)
        noisy[n] = [terms[i : i + width] for i in range(0, len(terms), width)]
    return noisy


def _allowed(key: Group, table: NoisyTable) -> bool:
    return all(tuple(key[i] for i in d.positions) in d.keys for d in table.domains)
