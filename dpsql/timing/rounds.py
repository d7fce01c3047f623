"""Count the work of a noisy table's rounds, with each statement that may turn out needed."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import assert_never

from dpsql.mechanisms import quantiles, subsamples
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

# Where groups are not public, each key that has a vote is a draw, and only the rows bound their
# number. Allowing for a key in every row would hold ordinary queries for minutes. So 2,000 keys are
# assumed, or 16 times the root of the rows if that is more, and that 1 in 8 is selected.
_KEYS, _KEYS_A_ROOT, _SELECTED = 2000, 16, 1 / 8
_WIDEST = Range(0, 2**40)  # stands for a range that is yet to be learned
_SHARP = 10  # with less ε for its count, no quantile is interpolated between two searches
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
        keys = max(self._run(sql, _KEYS, width).rows for sql in (step.sql, step.split_sql) if sql)
        self.groups = min(keys, _KEYS * _SELECTED)
        if keys == _KEYS:  # nothing public has bounded them
            keys = max(keys, _KEYS_A_ROOT * math.sqrt(self._estimator.private_rows))
            self.groups = keys * _SELECTED
        self._work[Unit.DRAW] += keys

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
        """As deep as it would go if every group had all the rows."""
        tally, groups = self._table.tallies[step.tally], max(math.ceil(self.groups), 1)
        tally = tally if tally.values.finite else replace(tally, values=_WIDEST)
        rows = self._estimator.private_rows
        if sampled := [each.of for each in step.quantiles if each.of]:
            splits = {SPLITS: Relation(groups, matches=1)}
            for statistic in sampled:
                design = subsamples.design(statistic, tally, {0: rows}, step.epsilon)
                self._run(step.sql, groups * design.wanted, 2, **splits)
                self._noisy_max(groups * design.levels, design.choices)
            return
        tree = quantiles.tree(tally, [rows] * groups, step.epsilon)
        probes = len(step.quantiles) * (2 if tally.epsilon > _SHARP else 1)
        windows = {WINDOWS: Relation(probes * groups, matches=probes)}
        for _ in range(tree.levels + 1):  # the last finds intervals
            self._run(step.sql, probes * groups * tree.buckets, 4, **windows)
            self._noisy_max(probes * groups, tree.buckets)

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
