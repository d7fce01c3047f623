"""The steps from private rows to each person's totals, which the rounds of a table share.

`clipped` has each row's integers, `cells` their terms added up for each person in each group, where
that is wanted, and `people` each person's total in each tally.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Operand
from dpsql.mechanisms.bounds import is_trusted
from dpsql.mechanisms.tally import Shape, Tally
from dpsql.rewrite import rows, terms
from dpsql.rewrite.rows import GROUP, PERSON, all_named, input_rows, with_steps
from dpsql.sql.trees import Expr, call, combine, select, template

_FEW_GROUPS = 12
# A cell is cut off far above any limit, so that a person's sum of squares fits in 128 bits.
_CELL = f"CAST(least(greatest($term, -{2**50}), {2**50}) AS HUGEINT)"


@dataclass(frozen=True)
class People:
    """The steps for tallies of rows, which are known by their numbers."""

    aggregation: Aggregation
    operands: Mapping[int, Operand]
    tallies: Mapping[int, Tally]
    groups: int | None  # how many there are, if that is public
    keeps_steps: bool = True  # the engine computes a step once for all rounds
    by_length: Collection[int] = ()  # the tallies in which a person's length is limited too

    @property
    def scaled(self) -> list[int]:
        return [n for n, tally in self.tallies.items() if tally.scaled]

    @property
    def names(self) -> dict[str, int]:
        """Each term, with the number of its tally."""
        return {name: n for n, t in self.tallies.items() for name in terms.names(n, t.terms)}

    @property
    def totalled(self) -> str:
        """The step whose rows `people` has the totals of."""
        return "bounded" if self.by_length else self._kept

    def before(self, query: exp.Query, **later: exp.Query) -> exp.Query:
        """The query after these steps, and after its own."""
        steps = {"input": self.input(), "clipped": rows.placed(self.aggregation, self.clipped())}
        if self._kept == "cells":
            steps["cells"] = _by_cell(self.sums("clipped"))
        if self.by_length:
            steps["bounded"] = self._bounded()
        if not self.scaled:
            return with_steps(query, **steps, **later)
        query = with_steps(query, **steps, people=self._people(), **later)
        if all(is_trusted(self.tallies[n].rows) for n in self.scaled):  # there is one round
            return rows.read_once(query, self._kept)
        return rows.read_once(query, self._kept, "bounded", "people", shared=True)

    def input(self) -> exp.Select:
        found = (terms.values(n, t.shape, self.operands[n]) for n, t in self.tallies.items())
        return input_rows(self.aggregation, {k: v for each in found for k, v in each.items()})

    def clipped(self) -> list[Expr]:
        return [each for n, t in self.tallies.items() for each in terms.clipped(n, t.shape)]

    def terms(self, step: str) -> dict[str, Expr]:
        """Every term in a row of this step."""
        if step != "clipped":
            return {name: exp.column(name) for name in self.names}
        found = (terms.terms(n, t.shape, gaps=t.gaps) for n, t in self.tallies.items())
        return {name: term for each in found for name, term in each.items()}

    def sums(self, step: str) -> dict[str, Expr]:
        """Its sum over rows of this step."""
        if step != "clipped":
            return {name: terms.total(term) for name, term in self.terms(step).items()}
        sums: dict[str, Expr] = {}
        for n, tally in self.tallies.items():
            once = tally.shape.of_people and self.aggregation.source.person is not None
            sums |= terms.sums(n, tally.shape, gaps=tally.gaps, once=once)
        return sums

    def _bounded(self) -> exp.Select:
        """Cells whose squares can be added up."""
        cells = self.terms("cells") if self._kept == "cells" else self.sums("clipped")
        for name, n in self.names.items():
            cells[name] = template(_CELL, term=cells[name]) if n in self.by_length else cells[name]
        if self._kept == "cells":
            return select([PERSON.copy(), GROUP.copy(), *all_named(cells)], "cells")
        return _by_cell(cells)

    def _people(self) -> exp.Select:
        """A total is no less than the person's terms in absolute value."""
        sizes: dict[str, Expr] = {}
        for n in self.scaled:
            tally = self.tallies[n]
            signed = tally.shape is Shape.SUM and tally.values.low < 0  # no other term is below 0
            own = [exp.column(name) for name in terms.names(n, tally.terms)]
            if self.totalled == "clipped":
                sizes[f"total_{n}"] = terms.size(n, tally.shape, gaps=tally.gaps, signed=signed)
            else:
                size = combine(exp.Add, (call("abs", term) if signed else term for term in own))
                sizes[f"total_{n}"] = call("sum", size)
            if n in self.by_length:
                squares = combine(exp.Add, (template("$t * $t", t=term) for term in own))
                sizes[f"length_{n}"] = template("sqrt(CAST(sum($s) AS DOUBLE))", s=squares)
        people = select([PERSON.copy(), *all_named(sizes)], self.totalled)
        return people.group_by(PERSON.copy(), copy=False)

    @property
    def _kept(self) -> str:
        return "cells" if any(map(self._needs_cells, self.tallies.values())) else "clipped"

    def _needs_cells(self, tally: Tally) -> bool:
        """Whether to add up each person's rows in each group before they are totalled.

        That is slow when groups are many. It gains where values can cancel, where a join may have
        multiplied the rows, which would else all be kept, and where there is one cell a person.
        An engine that keeps no steps is also slow to hold every row for one round.
        """
        if tally.shape.of_people or (tally.scaled and not self.keeps_steps):
            return True
        if self.groups is None or self.groups > _FEW_GROUPS or is_trusted(tally.rows):
            return False
        cancels = tally.shape is Shape.SUM and tally.values.low < 0 < tally.values.high
        joined = self.aggregation.source.rows.find(exp.Join) is not None
        return cancels or joined or self.groups == 1


def _by_cell(sums: Mapping[str, Expr]) -> exp.Select:
    cells = select([PERSON.copy(), GROUP.copy(), *all_named(sums)], "clipped")
    return cells.group_by(PERSON.copy(), GROUP.copy(), copy=False)
