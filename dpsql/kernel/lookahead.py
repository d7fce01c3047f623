"""Spare a second read of the rows, on an engine that keeps no steps between statements.

The L1 bound is not known yet, but it will be one of a short list, and likely one that few people
pass. So the statement that gives the histograms also gives the plain sums, and what each such bound
would take off them, with the very steps and scaling of `Contributions`. The two add up to exactly
what its own statement gives. The rows decide whether that is still run, so they decide nothing but
time, and a server allows for both.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dpsql.kernel import rows
from dpsql.kernel.contributions import Norms
from dpsql.kernel.exact import Exact, Reader
from dpsql.kernel.frozen import frozen_sql
from dpsql.kernel.histograms import BIN_OF_ONE, BINS_PER_OCTAVE, edge
from dpsql.kernel.rows import GROUP, PERSON, grouped
from dpsql.kernel.terms import slot
from dpsql.kernel.vectors import Bounds, Grid, Shape, Vector, grids, without_l1
from dpsql.sql.data import Data, DataColumn
from dpsql.sql.trees import Expr, call, cast, literal, named, select, template

_BINS, _PLAIN, _LOWEST, _TAKEN = range(4)  # the parts of the result
_MOST_HEAVY = 500
_NO_BOUND = 2**62
_OCTAVES = (-20, 30)  # of the bounds that are tried
_TRIED = "vector_id = $n AND $total > bar AND (bar >= lowest OR bar = $declared)"
_CHANGE = "coalesce(SUM($scaled), 0) - coalesce(SUM($term), 0)"


def limits(pairs: Sequence[tuple[int, int]] = ()) -> Data:
    """The table that comes with the statement: a vector's number, and a bound in steps."""
    numbers = DataColumn("vector_id", "INTEGER", [n for n, _ in pairs])
    return Data("limits", [numbers, DataColumn("bar", "BIGINT", [bar for _, bar in pairs])])


@dataclass(frozen=True, eq=False)
class NormsAndSums(Norms):
    """The histograms of L1 norms. The sums stay with the reader, for `looked_ahead`."""

    @frozen_sql
    def template(self) -> Expr:
        """Rows that start with their part, and are filled up with NULLs.

        _BINS: a row of `Norms`.
        _PLAIN: a group, and each term of each vector with nobody scaled.
        _LOWEST: a vector, and the lowest bound that is tried apart from `$declared`.
        _TAKEN: a vector, a bound, a group, and what scaling adds to each of that vector's terms.
        """
        of, (bins, sizes) = self.of, self.steps()
        steps = {"sizes": sizes, "bins": bins, "plain": of.by_group(of.totalled)}
        parts = [(_BINS, "bins", ["histogram_id", "low", "high", "people"])]
        parts.append((_PLAIN, "plain", [GROUP.name, *of.names]))
        for n in of.scaled:
            steps |= dict(self._tried(n))
            terms = [name for name, number in of.names.items() if number == n]
            parts.append((_LOWEST, f"lowest_{n}", ["vector_id", "bar"]))
            parts.append((_TAKEN, f"taken_{n}", ["vector_id", "bar", GROUP.name, *terms]))
        width = max(len(names) for *_, names in parts)
        union = rows.union_all(_filled_up(*part, width) for part in parts)
        return rows.read_once(of.before(union, **steps), *(f"heavy_{n}" for n in of.scaled))

    def exact(self, read: Reader, bounds: Mapping[int, Bounds]) -> Exact:
        of, open_ = self.of, without_l1(bounds)
        on = {n: grids(vector, open_[n]) for n, vector in of.vectors.items()}
        declared = {n: _in_steps(bounds[n].l1, on[n][0]) for n in of.scaled}
        tried = {
            n: _listed(of.vectors[n], on[n][0], read.groups) | {declared[n]} for n in of.scaled
        }
        table = limits([(n, bar) for n, bars in tried.items() for bar in sorted(bars)])
        numbers = self.slots(open_) | {f"declared_{n}": bar for n, bar in declared.items()}
        parts: dict[int, Exact] = defaultdict(lambda: Exact([]))
        for part, *cells in read(self.template, numbers, table):
            parts[part].append(tuple(cells))
        for n, lowest, *_ in parts[_LOWEST]:
            tried[n] = {bar for bar in tried[n] if bar >= (lowest or 0) or bar == declared[n]}
        if not of.by_l2:
            read.kept[of] = _Ahead(of.vectors, on, tried, parts)
        return Exact([row[:4] for row in parts[_BINS]])

    def _tried(self, n: int) -> Iterator[tuple[str, exp.Select]]:
        total, bar, declared = exp.column(f"total_{n}"), exp.column("bar"), slot("declared", n)
        number = named(literal(n), "vector_id")
        top = select([total.copy()], "people").order_by(exp.Ordered(this=total.copy(), desc=True))
        yield f"top_{n}", top.limit(_MOST_HEAVY)
        yield f"lowest_{n}", select([number.copy(), named(call("min", total), "bar")], f"top_{n}")

        heavy = select([PERSON.copy(), total.copy(), named(bar, "lowest")], "people")
        over = template("$total > least(bar, $declared)", total=total, declared=declared)
        yield f"heavy_{n}", heavy.join(f"lowest_{n}", join_type="cross").where(over)
        passed = select([PERSON.copy(), total.copy(), bar.copy()], f"heavy_{n}")
        tried = template(_TRIED, n=n, total=total, declared=declared)
        yield f"passed_{n}", passed.join(limits().name, join_type="cross").where(tried)

        terms = self.of.terms(self.of.totalled)
        taken = [
            named(template(_CHANGE, scaled=scaled, term=terms[name]), name)
            for name, scaled in self.of.scaled_down(n, bar).items()
        ]
        cells = select([number.copy(), bar.copy(), GROUP.copy(), *taken], self.of.totalled)
        yield f"taken_{n}", grouped(rows.by_person(cells, f"passed_{n}"))


@dataclass(frozen=True)
class _Ahead:
    vectors: Mapping[int, Vector]
    grids: Mapping[int, list[Grid]]
    tried: Mapping[int, set[int]]
    parts: Mapping[int, Exact]


def looked_ahead(read: Reader, statement: object, bounds: Mapping[int, Bounds]) -> Exact | None:
    """What the statement would give under these bounds, if they were tried on the same grids."""
    if not isinstance(ahead := read.kept.get(statement), _Ahead):
        return None
    starts, width, chosen = {}, 0, {}
    for n, vector in ahead.vectors.items():
        on = grids(vector, bounds[n])
        starts[n], width, chosen[n] = width, width + vector.terms, on[0].l1
        if _steps(on) != _steps(ahead.grids[n]) or (
            vector.scaled and on[0].l1 not in ahead.tried[n]
        ):
            return None
    sums = {group: terms[:width] for group, *terms in ahead.parts[_PLAIN]}
    for n, bar, group, *taken in ahead.parts[_TAKEN]:
        for term in range(ahead.vectors[n].terms) if bar == chosen[n] else ():
            sums[group][starts[n] + term] += taken[term]
    return Exact([(group, *terms) for group, terms in sums.items()])


def _listed(vector: Vector, grid: Grid, groups: int) -> set[int]:
    """The bounds that estimation can choose."""
    first, last = (BIN_OF_ONE + end * BINS_PER_OCTAVE for end in _OCTAVES)
    edges: Sequence[float] = [edge(bin_) for bin_ in range(first, last + 1)]
    edges = edges if vector.shape is Shape.SUM else list(map(math.floor, edges))
    return {_in_steps(size, grid) for size in (*edges, groups)}


def _in_steps(size: float | None, grid: Grid) -> int:
    return min(math.ceil(size * grid.row), _NO_BOUND) if size else _NO_BOUND


def _steps(on: Sequence[Grid]) -> list[tuple[float, ...]]:
    return [(each.offset, each.factor, each.low, each.high) for each in on]


def _filled_up(part: int, step: str, names: Sequence[str], width: int) -> exp.Select:
    cells = [*map(exp.column, names), *(exp.Null() for _ in range(width - len(names)))]
    items = (named(cast(cell, "HUGEINT"), f"cell_{i}") for i, cell in enumerate(cells, 1))
    return select([named(literal(part), "part"), *items], step)
