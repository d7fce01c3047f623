"""The measurements of top-k: groups' scores, to which each person adds weights of 0 or more.

Noisy scores need noise for a person's weight in all groups together (L1). A noisy max needs it for
their weight in any one group (L∞), but once for each place.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from sqlglot import exp

from dpsql.kernel import rows
from dpsql.kernel.accountant import Accountant
from dpsql.kernel.exact import Measurement, Reader
from dpsql.kernel.faults import require
from dpsql.kernel.frozen import frozen_sql
from dpsql.kernel.histograms import Histograms, binned
from dpsql.kernel.rows import GROUP, PERSON, Rows, grouped, with_steps
from dpsql.sql.trees import Expr, call, cast, literal, named, select, template

ROW = 2**30  # the weight of a row at its largest

Standings = dict[int, int]  # of the groups that take a place: the first has the most, the last 1

_NOBODY = -1


@dataclass(frozen=True, eq=False)
class Weights:
    """Both templates give a group's number and its score."""

    rows: Rows
    value: Expr
    top: float | None = None  # a row weighs its value, clipped to 0..top; if None, `ROW`
    once: bool = False  # only a person's heaviest row in a group is weighed

    @frozen_sql
    def capped(self) -> Expr:
        """A person adds at most `$bound` to each score."""
        score = template("SUM(CASE WHEN weight > $bound THEN $bound ELSE weight END)")
        return with_steps(grouped(select([GROUP.copy(), score], "cells")), **self.steps())

    @frozen_sql
    def scaled(self) -> Expr:
        """A person adds at most `$bound` to all scores together."""
        if not self.rows.person:
            return self.capped
        heavy = select([PERSON.copy(), template("SUM(weight) AS total")], "cells")
        heavy = heavy.group_by(PERSON.name).having(template("SUM(weight) > $bound"))
        weight, total, bound = map(template, ("weight", "total", "$bound"))
        score = call("sum", template(rows.SCALE_DOWN, term=weight, total=total, limit=bound))
        query = grouped(select([GROUP.copy(), score], "cells"))
        query = query.join("heavy", using=[PERSON.name], join_type="left")
        return rows.read_once(with_steps(query, **self.steps(), heavy=heavy), "cells")

    def steps(self) -> dict[str, exp.Select]:
        """From private rows to `cells`: a person's weight in a group."""
        x, value = exp.column("value"), rows.number(self.value)
        row = cast(literal(ROW), "BIGINT")
        weight = template("CASE WHEN NOT isnan($x) THEN $row END", x=x, row=row)
        if self.top is not None:
            value = template("$x * $factor", x=value, factor=ROW / self.top)
            weight = template(rows.CLIP, x=x, low=0, high=ROW)
        cells = self.rows.placed([named(call("coalesce", weight, literal(0)), "weight")])
        steps = {"input": self.rows.input({x.name: value})}
        if not self.rows.person:
            return steps | {"cells": cells}
        total = named(call("max" if self.once else "sum", exp.column("weight")), "weight")
        merged = grouped(select([PERSON.copy(), GROUP.copy(), total], "clipped"))
        return steps | {"clipped": cells, "cells": merged}

    def exact(self, read: Reader, bound: int, *, capped: bool, largest: bool) -> list[int]:
        """Each group's score, negated if the smallest are sought."""
        require(isinstance(bound, int) and bound >= 1, "a bound was less than one person can add")
        found: dict[int, int] = dict(read(self.capped if capped else self.scaled, {"bound": bound}))
        return [found.get(n, 0) * (1 if largest else -1) for n in range(read.groups)]


@dataclass(frozen=True, eq=False)
class WeightNorms(Histograms):
    """How many people have their total weight in each bin, or their largest in one group."""

    of: Weights
    largest: bool

    @frozen_sql
    def template(self) -> Expr:
        weight = call("max" if self.largest else "sum", exp.column("weight"))
        size = named(template("$weight / $row", weight=weight, row=ROW), "size")
        people = select([size], "cells").group_by(PERSON.name)
        return with_steps(binned({1: ("size", "size")}), **self.of.steps(), people=people)


@dataclass(frozen=True)
class NoisyScores(Measurement[list[int]]):
    """Every group's score with Laplace noise, under an L1 bound in steps. ε-DP."""

    weights: Weights
    bound: int
    largest: bool
    epsilon: Fraction

    def release(self, read: Reader, draw: Accountant) -> list[int]:
        scores = self.weights.exact(read, self.bound, capped=False, largest=self.largest)
        return draw.laplace(scores, self.bound, self.epsilon)


@dataclass(frozen=True)
class FillPlaces(Measurement[Standings]):
    """The first places of each race, by `peel`. Only a single race can have an L∞ bound."""

    weights: Weights
    bound: int
    capped: bool  # the bound holds in each group, and not in all together
    largest: bool
    races: Sequence[int]  # the race that each group is in
    places: int
    bar: int | None
    epsilon: Fraction

    def release(self, read: Reader, draw: Accountant) -> Standings:
        require(not self.capped or len(set(self.races)) <= 1, "a bound held in one race only")
        scores = self.weights.exact(read, self.bound, capped=self.capped, largest=self.largest)
        races: dict[int, dict[int, int]] = defaultdict(dict)
        for group, (race, score) in enumerate(zip(self.races, scores, strict=True)):
            races[race][group] = score
        return peel(draw, list(races.values()), self.places, self.bound, self.epsilon, self.bar)


def peel(
    draw: Accountant,
    races: Sequence[Mapping[int, int]],
    places: int,
    bound: int,
    epsilon: Fraction,
    bar: int | None,
) -> Standings:
    """Fill each place with a noisy max among the groups that are left (Bhaskar et al.).

    ε-DP if a new person moves all scores the same way, and their largest moves in each race add up
    to `bound` at most. The bar is one more score, which nobody moves. It ends a race by winning.
    """
    running = [{**race, **({} if bar is None else {_NOBODY: bar})} for race in races]
    standings: Standings = {}
    for standing in range(places, 0, -1):
        running = [race for race in running if race]
        scores = [list(race.values()) for race in running]
        chosen = draw.noisy_max_each(scores, bound, epsilon / places)
        for race, index in zip(running, chosen, strict=True):
            if (group := list(race)[index]) == _NOBODY:
                race.clear()
            else:
                standings[group] = standing
                del race[group]
    return standings
