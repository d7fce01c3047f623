"""Count the work of a noisy table's rounds, with each statement that may turn out needed."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import assert_never

from dpsql.privacy import quantiles, subsamples
from dpsql.privacy.range import Range
from dpsql.rewrite.quantiles import WINDOWS
from dpsql.rewrite.rounds import (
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
from dpsql.rewrite.subsamples import SPLITS
from dpsql.sql.trees import Expr, nodes
from dpsql.timing.queries import Estimator
from dpsql.timing.relations import Relation
from dpsql.timing.work import Unit, Work

# Where groups are not public, only the rows bound their number. Allowing for a key in each row
# would hold an ordinary query for minutes, so these many are assumed, or the root of the rows.
_CANDIDATE_KEYS, _SELECTED_GROUPS = 2000, 500
_GAUSSIAN = 1.5  # draws of Laplace noise that one of these takes as long as
_BINS = 100  # of a histogram, that have people


class Rounds:
    def __init__(
        self, table: NoisyTable, handed: Mapping[str, Relation], work: Work, estimator: Estimator
    ) -> None:
        self._table, self._handed, self._work, self._estimator = table, handed, work, estimator
        self.groups: float = len(table.groups or ())
        self._gaussian = _GAUSSIAN if any(isinstance(r, ChooseNoise) for r in table.rounds) else 1

    def count(self) -> None:
        for step in self._table.rounds:
            match step:
                case CountLeftOut(sql):
                    self._run(sql, 1, 1)
                    self._work[Unit.DRAW] += 1
                case SelectGroups():
                    self._select(step)
                case ChooseWinners():
                    self._choose(step)
                case LearnRanges(sql, lessons):
                    self._learn(sql, len(lessons))
                case LearnLimits(sql, lessons, ahead):
                    self._learn(ahead or sql, len(lessons))
                case ChooseNoise(sql=sql):
                    if sql:
                        self._learn(sql, len(step.by_length))
                case Measure(sql, numbers, by_length):
                    terms = sum(self._table.tallies[n].terms for n in numbers)
                    self._run(by_length or sql, self.groups, terms + 1)
                    self._work[Unit.DRAW] += self.groups * terms * self._gaussian
                case FindQuantiles():
                    self._search(step)
                case _:
                    assert_never(step)
        self._work[Unit.CELL] += self.groups * (len(self._table.keys) + 1)

    def _select(self, step: SelectGroups) -> None:
        width = len(self._table.keys) + 2
        for sql in filter(None, (step.sql, step.split_sql)):
            keys = self._run(sql, _CANDIDATE_KEYS, width).rows
        self._work[Unit.DRAW] += keys
        self.groups = min(keys, _SELECTED_GROUPS)

    def _choose(self, step: ChooseWinners) -> None:
        if step.learns_limit:
            self._learn(step.learn_limit, 1)
        if not step.cap:
            self._learn(step.learn_cap, 1)
        self._run(step.scaled, self.groups, 2)
        races = self.groups / 2 if step.ranking.mode and len(self._table.keys) > 1 else 1
        self._work[Unit.DRAW] += self.groups * step.needs_limit
        self._work[Unit.CHOICE] += races * step.ranking.places
        self._work[Unit.SCORE] += self.groups * step.ranking.places

    def _search(self, step: FindQuantiles) -> None:
        tally, groups = self._table.tallies[step.tally], max(self.groups, 1)
        tally = (
            tally
            if tally.has_range and tally.values.finite
            else replace(tally, values=Range(0, 2**40))
        )
        if sampled := [each.of for each in step.quantiles if each.of]:
            for statistic in sampled:
                design = subsamples.design(statistic, tally, {0: 1e9}, step.epsilon)
                self._run(
                    step.sql, groups * design.wanted, 2, **{SPLITS: Relation(groups, matches=1)}
                )
                self._noisy_max(groups * design.levels, design.choices)
            return
        tree = quantiles.tree(tally, [1e9] * math.ceil(groups), step.epsilon)
        probes = sum(1 + (each.smooth and not each.extreme) for each in step.quantiles)
        windows = Relation(probes * groups, matches=probes)
        for _ in range(tree.levels + 1):  # the last finds intervals
            self._run(step.sql, windows.rows * tree.buckets, 4, **{WINDOWS: windows})
            self._noisy_max(windows.rows, tree.buckets)

    def _noisy_max(self, choices: float, scores: int) -> None:
        self._work[Unit.CHOICE] += choices
        self._work[Unit.SCORE] += choices * scores

    def _learn(self, sql: Expr, lessons: int) -> None:
        self._run(sql, _BINS, 4 * lessons)
        self._noisy_max(2 * lessons, _BINS)

    def _run(self, sql: Expr, rows: float, width: int, **tables: Relation) -> Relation:
        """Count a statement that gives so many rows at most, of so many values."""
        tables = {**self._handed, GROUPS: Relation(max(self.groups, 1)), **tables}
        found = self._estimator.statement(sql, tables, rows)
        self._work[Unit.STATEMENT] += 1
        self._work[Unit.NODE] += len(nodes(sql))
        self._work[Unit.CELL] += min(rows, found.rows) * width
        return found
