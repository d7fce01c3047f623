"""What the sensitivity of every shape of vector rests on."""

import duckdb
import pytest

from dpsql.kernel import terms
from dpsql.kernel.vectors import Bounds, Shape, Vector, grids, slots
from dpsql.privacy.range import Range
from dpsql.sql.trees import fill, to_sql


@pytest.mark.parametrize("shape", Shape, ids=lambda shape: shape.name)
def test_no_row_passes_its_size_and_the_sums_are_those_of_the_rows(shape):
    ranges = (Range(-7, 100), Range(0, 3))[: 1 + (shape is Shape.PAIR)]
    vector, bounds = Vector(shape), Bounds(ranges, 5)
    on, numbers = grids(vector, bounds), slots({0: vector}, {0: bounds})
    spread = [
        f"{g.low} + {g.high - g.low}::BIGINT * ((i * {3 + 4 * n}) % 101) // 100"
        for n, g in enumerate(on)
    ]
    steps = [
        f"CASE WHEN i % 9 > 0 THEN {'TRUE' if shape.counts else value} END AS steps_{axis}"
        for value, axis in zip(spread, vector.axes(0), strict=True)
    ]

    def run(items):
        listed = ", ".join(to_sql(fill(item, numbers)) for item in items.values())
        with duckdb.connect() as db:
            return db.sql(
                f"SELECT {listed} FROM (SELECT {', '.join(steps)} FROM range(300) t(i))"
            ).fetchall()

    rows = [[term or 0 for term in row] for row in run(terms.terms(0, vector))]
    assert {len(row) for row in rows} == {shape.terms}
    assert max(sum(map(abs, row)) for row in rows) == on[0].row
    assert run(terms.sums(0, vector, once=False)) == [tuple(map(sum, zip(*rows, strict=True)))]
