"""What the sensitivity of every shape of tally rests on."""

from fractions import Fraction

import duckdb
import pytest

from dpsql.mechanisms.tally import Shape, Tally, grids
from dpsql.privacy.range import Range
from dpsql.rewrite import terms
from dpsql.rewrite.measure import with_grids
from dpsql.sql.trees import to_sql


@pytest.mark.parametrize("shape", Shape, ids=lambda shape: shape.name)
def test_no_row_passes_its_size_and_the_sums_are_those_of_the_rows(shape):
    others = Range(0, 3) if shape is Shape.PAIR else None
    tally = Tally("x", shape, Range(-7, 100), False, 5, True, Fraction(1), others=others)
    on = grids(tally)
    spread = [
        f"{g.low} + {g.high - g.low}::BIGINT * ((i * {3 + 4 * n}) % 101) // 100"
        for n, g in enumerate(on)
    ]
    steps = [
        f"CASE WHEN i % 9 > 0 THEN {'TRUE' if shape.counts else value} END AS steps_{axis}"
        for value, axis in zip(spread, terms.axes(0, shape), strict=True)
    ]

    def run(items):
        listed = ", ".join(to_sql(with_grids(item, {0: tally})) for item in items.values())
        with duckdb.connect() as db:
            return db.sql(
                f"SELECT {listed} FROM (SELECT {', '.join(steps)} FROM range(300) t(i))"
            ).fetchall()

    rows = [[term or 0 for term in row] for row in run(terms.terms(0, shape))]
    assert {len(row) for row in rows} == {shape.terms}
    assert max(sum(map(abs, row)) for row in rows) == on[0].row
    assert run(terms.sums(0, shape, gaps=False, once=False)) == [
        tuple(map(sum, zip(*rows, strict=True)))
    ]
