from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats
from support import one_table, quantity

from dpsql.inference.estimators import estimate
from dpsql.kernel.vectors import Shape
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic

FALSE_ALARM = 1e-9
GROUPS = 4000


@pytest.mark.parametrize(
    "select", ["COUNT(*)", "SUM(x)", "AVG(x), SUM(x), COUNT(x)", "VAR_POP(x), STDDEV(x), AVG(x)"]
)
def test_intervals_cover_about_95_percent(make, select):
    rows = f"SELECT g, i ** 1.5 / 60 - 20 AS x FROM range({GROUPS}) a(g), range(300) b(i)"
    columns = f"g = {{ min = 0, max = {GROUPS - 1} }}\nx = {{ min = -20, max = 80 }}"
    world = make(rows, one_table("one_row_per_person = true", columns))
    truth = world.plain.execute(f"SELECT {select} FROM t WHERE g = 0").fetchone()
    cursor = world.ask(f"SELECT {select} FROM t GROUP BY g", epsilon=0.5)
    least, most = (
        stats.binom.ppf(FALSE_ALARM, GROUPS, 0.94),
        stats.binom.isf(FALSE_ALARM, GROUPS, 0.97),
    )
    for column, true in enumerate(truth):
        low, high = np.array([row[column] for row in cursor.intervals]).T
        assert least <= ((low <= true) & (true <= high)).sum() <= most
        middle, narrowed = (low + high) / 2, 0.7 * (high - low) / 2
        assert (abs(middle - true) <= narrowed).sum() < least


@pytest.mark.parametrize("statistic", [each for each in Statistic if each.paired])
def test_intervals_of_a_pair_cover_about_95_percent(statistic):
    measured = quantity(Shape.PAIR, Range(0, 1), Range(2, 3))
    random, row = np.random.default_rng(1), measured.grid.row
    x = random.uniform(size=3000)
    y = (x + random.uniform(size=3000)) / 2
    of_y, of_x = (np.array([(1 - t) ** 2, 2 * t * (1 - t), t**2]) for t in (y, x))
    terms = (of_y @ of_x.T).ravel()
    noisy = ((terms + random.laplace(size=(GROUPS, 9))) * row).astype(int)
    truth = estimate(statistic, measured, (terms * row).astype(int)[:, None])
    _, low, high = astuple(estimate(statistic, measured, noisy.T))
    least = stats.binom.ppf(FALSE_ALARM, GROUPS, 0.94)
    covered = ((low <= truth.value) & (truth.value <= high)).sum()
    assert least <= covered <= stats.binom.isf(FALSE_ALARM, GROUPS, 0.97)
    assert (abs((low + high) / 2 - truth.value) <= 0.7 * (high - low) / 2).sum() < least


def test_answers_are_feasible_whatever_the_noise():
    measured = quantity(Shape.QUADRATIC, Range(10, 30))
    noisy = (
        (np.random.default_rng(1).laplace(0, 2, (3000, 3)) * measured.grid.row).astype(int).tolist()
    )
    counts = [sum(terms) / measured.grid.row for terms in noisy]
    for statistic, fewest, low, high in [
        (Statistic.COUNT, -np.inf, 0, np.inf),
        (Statistic.SUM, -np.inf, 0, np.inf),
        (Statistic.MEAN, 0.5, 10, 30),
        (Statistic.VAR_POP, 0.5, 0, 100),
        (Statistic.STDDEV_POP, 0.5, 0, 10),
        (Statistic.VAR_SAMP, 1.5, 0, 300),
    ]:
        found = astuple(estimate(statistic, measured, np.transpose(noisy)))
        for value, least, most, count in zip(*found, counts, strict=True):
            assert np.isnan(value) == (count < fewest)
            assert np.isnan(value) or low <= least <= value <= most <= high


def test_count_sum_and_mean_of_one_column_agree(club):
    ((count, total, mean),) = club.rows(
        "SELECT COUNT(minutes), SUM(minutes), AVG(minutes) FROM visits", epsilon=1
    )
    assert total / mean == pytest.approx(count, abs=0.501)


def test_a_count_far_below_zero_does_not_look_exact():
    measured = quantity(Shape.ROWS, Range(1, 1), whole=True, epsilon="0.1")
    (value,), (low,), (high,) = astuple(estimate(Statistic.COUNT, measured, [[-500]]))
    assert (value, low, round(high)) == (0, 0, 15)
