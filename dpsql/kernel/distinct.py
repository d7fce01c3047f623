"""Contribution bounding for DISTINCT: each person gives a few values, and their union is summed."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from dpsql.kernel import terms
from dpsql.kernel.faults import require
from dpsql.kernel.frozen import frozen_sql
from dpsql.kernel.histograms import Histograms, binned
from dpsql.kernel.rows import GROUP, PERSON, Rows, grouped, with_steps
from dpsql.kernel.vectors import Bounds, Vector, slots, without_l1
from dpsql.sql.trees import Expr, named, select, template

_ITEM = exp.column("item")


@dataclass(frozen=True, eq=False)
class DistinctValues:
    rows: Rows
    number: int
    vector: Vector

    def __post_init__(self) -> None:
        require(not self.vector.scaled, "distinct values were to be scaled")

    @property
    def vectors(self) -> Mapping[int, Vector]:
        return {self.number: self.vector}

    @frozen_sql
    def template(self) -> Expr:
        """A group's number, and the sum of each term over the values that are given there.

        What a person gives depends on their own rows alone, so they add at most `$rows` pairs of
        a group and a value to the union, and take none away.
        """
        n = self.number
        pair = [
            GROUP.copy(),
            _ITEM.copy(),
            *(exp.column(f"steps_{a}") for a in self.vector.axes(n)),
        ]
        given = select(pair, "held")
        if self.rows.person:
            given = given.qualify(self.rows.first_few(pair, terms.slot("rows", n)))
        sums = (named(terms.total(t), name) for name, t in terms.terms(n, self.vector).items())
        return with_steps(
            grouped(select([GROUP.copy(), *sums], "pooled")),
            **self.steps(),
            given=given,
            pooled=select([exp.Star()], "given").distinct(),
        )

    def steps(self) -> dict[str, exp.Select]:
        """From private rows to `held`: each person's pairs, once each."""
        n, vector = self.number, self.vector
        assert vector.distinct is not None
        present = template("NOT $steps IS NULL", steps=exp.column(f"steps_{n}"))
        return {
            "input": self.rows.input(terms.values(n, vector) | {_ITEM.name: vector.distinct}),
            "clipped": self.rows.placed([_ITEM.copy(), *terms.clipped(n, vector)]),
            "held": select([exp.Star()], "clipped").where(present).distinct(),
        }


@dataclass(frozen=True, eq=False)
class DistinctCounts(Histograms):
    """How many people have their number of pairs in each bin."""

    of: DistinctValues

    @frozen_sql
    def template(self) -> Expr:
        people = select([template("COUNT(*) AS pairs")], "held").group_by(PERSON.name)
        query = binned({self.of.number: ("pairs", "pairs")})
        return with_steps(query, **self.of.steps(), people=people)

    def slots(self, bounds: Mapping[int, Bounds]) -> dict[str, object]:
        return slots(self.of.vectors, without_l1(bounds))
