"""Measure quantities, under the bounds and with the noise that earlier mechanisms have settled.

Counts, sums, means, variances and pairs all follow from the noisy terms: see `inference/`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from dpsql.kernel.contributions import Contributions
from dpsql.kernel.distinct import DistinctValues
from dpsql.kernel.sums import Sums
from dpsql.kernel.table import PrivateTable
from dpsql.kernel.vectors import Shape, has_range
from dpsql.mechanisms.draft import Draft
from dpsql.mechanisms.table import Mechanism, Meter, NoisyTable, Quantity, Released, Statement
from dpsql.mechanisms.words import share


def plan(draft: Draft) -> None:
    for statement in draft.sums:
        by_l2 = draft.by_l2 if isinstance(statement, Contributions) else None
        draft.mechanisms.append(MeasureSums(statement, by_l2))


@dataclass(frozen=True)
class MeasureSums(Mechanism):
    statement: Contributions | DistinctValues
    by_l2: Contributions | None  # the same, to be run instead once there is an L2 bound

    def run(self, private: PrivateTable, released: Released) -> None:
        bounds = released.bounds(self.statement.vectors)
        by_l2 = self.by_l2 if any(each.spread > 1 for each in bounds.values()) else None
        noise = {n: released.quantities[n].noise for n in bounds}
        released.terms |= private.measure(Sums(by_l2 or self.statement, bounds, noise))

    def explain(self, table: NoisyTable) -> Iterator[str]:
        yield "measure:"
        for n in self.statement.vectors:
            yield from _lines(n, table.quantities[n], is_estimated=n in table.estimated)
        yield from table.shown(self.statement.template)
        if self.by_l2:
            yield from ["  or, once there is an L2 limit:", *table.shown(self.by_l2.template)]

    def foresee(self, table: NoisyTable, meter: Meter) -> None:
        terms = sum(vector.terms for vector in self.statement.vectors.values())
        sql = (self.by_l2 or self.statement).template
        plain = self.statement.template if self.by_l2 else None
        meter.read(Statement(sql, meter.groups, terms + 1, instead=plain))
        meter.draws += meter.groups * terms * meter.each_draw


def _lines(n: int, quantity: Quantity, *, is_estimated: bool) -> Iterator[str]:
    vector, bounds = quantity.vector, quantity.bounds
    yield f"  quantity {n}, {quantity.label}: {share(quantity.epsilon)}" + " or more" * is_estimated
    for values in bounds.ranges if vector.shape.needs_range else ():
        days = " (days since 1970)" if quantity.spacing.days else ""
        yield f"    values: {values if values.finite else 'a learned range'}{days}"
    each = ", for each distinct value" * (vector.distinct is not None)
    yield f"    terms: {vector.shape.value}{each}" + ", or 1 if there is none" * vector.gaps
    if not has_range(vector, bounds) or bounds.l1 is None:
        yield f"    sensitivity $limit_{n} steps, from what earlier mechanisms learn"
        yield f"    discrete Laplace noise of scale $limit_{n} / ε"
        return
    grid, less = quantity.grid, " or less" * is_estimated
    unit = grid.factor if vector.shape is Shape.SUM else grid.row
    yield f"    sensitivity {grid.l1 / unit:.10g} ({grid.l1} on the grid){less}"
    yield f"    discrete Laplace noise of scale {quantity.scale / unit:.6g}{less}"
