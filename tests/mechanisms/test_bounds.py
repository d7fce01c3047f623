import math
import random
from collections import Counter
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import pytest
from support import ample, one_table

from dpsql.kernel import noise
from dpsql.kernel.histograms import BIN_OF_ONE, BINS_PER_OCTAVE, LAST_BIN
from dpsql.mechanisms import histograms


def histogram(values):
    def bin_(value):
        size = value and math.ceil(BINS_PER_OCTAVE * math.log2(abs(value))) + BIN_OF_ONE
        return int(math.copysign(min(size, LAST_BIN), value))

    return Counter((bin_(value), bin_(value)) for value in values)


def given(estimator, histogram, /, *others, **named):
    """Run an estimator on a histogram that is at hand."""
    private = SimpleNamespace(measure=lambda measurement: measurement.release(None, ample()))
    return estimator(private, SimpleNamespace(people=lambda _: histogram), *others, **named)


def learn(people, epsilon, both_ends=True):
    return given(
        histograms.estimate,
        people,
        histograms.NUMBERS,
        epsilon,
        spare=Fraction(3),
        both_ends=both_ends,
    )


ESTIMATORS = {
    "learn": learn,
    "tighten": partial(
        given, histograms.tighten, search=histograms.SUM_BOUNDS, spare=Fraction(3), declared=200
    ),
    "again": partial(given, histograms.again, spare=Fraction(3), people=500),
}


@pytest.mark.parametrize("people_seen", [-5, 20, 200, 9000])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_person_moves_every_score_one_way_by_one_and_the_shares_add_up(
    monkeypatch, estimator, people_seen
):
    """The preconditions of each mechanism, with the same earlier releases on both sides."""
    calls = []

    def laplace(values, sensitivity, epsilon):
        calls.append((values, sensitivity, epsilon))
        return [people_seen, 0][: len(values)]

    def noisy_max(scores, sensitivity, epsilon):
        calls.append((scores, sensitivity, epsilon))
        return len(scores) // 2 + 3

    monkeypatch.setattr(noise, "laplace", laplace)
    monkeypatch.setattr(noise, "noisy_max", noisy_max)
    rng = random.Random(2)
    for _ in range(12):
        people = histogram(rng.choice([-1, 0, 1, 1]) * rng.lognormvariate(0, 2) for _ in range(40))
        (low, _), (high, _) = sorted(
            next(iter(histogram([rng.choice([-1e300, -3, 0, 1e-9, 0.7, 1.2, 50])]))) for _ in "ab"
        )
        calls.clear()
        spent = ESTIMATORS[estimator](people, epsilon=Fraction(2, 7)).spent
        first = calls.copy()
        calls.clear()
        ESTIMATORS[estimator](people + Counter([(low, high)]), epsilon=Fraction(2, 7))
        assert sum(epsilon for *_, epsilon in first) == spent <= Fraction(2, 7)
        for (without, sensitivity, _), (with_, *_) in zip(first, calls, strict=True):
            moves = [b - a for a, b in zip(without, with_, strict=True)]
            assert (sum if sensitivity == 1 else max)(map(abs, moves)) <= sensitivity
            assert min(moves) >= 0 or max(moves) <= 0


@pytest.mark.parametrize("size", [1e-9, 1, -250, 1e12])
def test_a_range_is_found_at_any_scale_despite_an_outlier(size):
    """The prior falls as bound⁻⁴, so a bound 500 times too large has a chance under 1e-9."""
    values = [size * (1 + i) / 5000 for i in range(5000)]
    learned = learn(histogram([*values, 1e30]), Fraction(2, 5))
    assert learned.sure
    assert learned.values.magnitude < 500 * abs(size)
    assert sum(learned.values.low <= value <= learned.values.high for value in values) > 4000


def test_a_range_has_both_signs_mostly_where_the_values_do():
    """Positive values get a negative end at most 1 time in 10, so in over 24 of 60 draws with a
    chance under 1e-9. Missing a tenth of the people costs 60 nats."""
    values = [1 + i % 100 for i in range(20_000)]
    positive, signed = histogram(values), histogram(values + [-50] * 2000)
    assert sum(learn(positive, Fraction(2, 5)).values.low < 0 for _ in range(60)) <= 24
    assert all(learn(signed, Fraction(2, 5)).values.low < 0 for _ in range(10))


def test_with_a_large_epsilon_nobody_is_clipped():
    people = histogram([-3, 0.001, 40, 41, 7e5])
    found = given(
        histograms.estimate,
        people,
        histograms.NUMBERS,
        Fraction(10**5),
        spare=Fraction(0),
        both_ends=True,
    )
    assert found.values.low <= -3 < 7e5 <= found.values.high


def test_few_people_make_a_bound_unsure():
    """To seem sure, the noise on a head count must pass 6.8 scales: under 8e-4 a draw, and
    under 1e-6 for three draws in twenty."""
    sure = [learn(histogram([5] * 2), Fraction(1, 100)).sure for _ in range(20)]
    assert sum(sure) < 3


def test_many_people_leave_most_of_an_estimates_epsilon_to_the_noise_and_few_do_not():
    """A head count would have to be off by over 20 noise scales to change either."""
    allowed, spare = Fraction(40), Fraction(1000)
    many, few = (
        given(
            histograms.estimate,
            histogram([5] * n),
            histograms.NUMBERS,
            allowed,
            spare=spare,
            both_ends=False,
        )
        for n in (10**6, 1)
    )
    assert many.spent == allowed / 10 < few.spent


@pytest.mark.parametrize(("declared", "learns"), [(20, False), (40, False), (10**6, True)])
def test_a_declared_limit_gives_way_only_if_it_is_far_too_loose(make, declared, learns):
    """A learned limit is 50 times too large with a chance of 50⁻⁴, under 1e-6."""
    rows = "SELECT id FROM range(4000) a(id), range(20) b(n) WHERE n <= id % 20"
    cursor = make(rows, one_table(f'unit = "id"\nmax_rows = {declared}')).ask(
        "SELECT COUNT(*) FROM t", epsilon=2
    )
    (((low, high),),) = cursor.intervals
    assert any("learned limit" in note for note in cursor.notes) == learns
    if learns:
        assert high - low < 3 * 50 * 20 * 1.3
    else:
        assert high - low == pytest.approx(3 * declared / 0.99, abs=1.5)


def test_small_totals_are_seen_under_a_huge_declared_limit(make):
    """The limit would have to be learned 100 times too large, which has a chance of 1e-8."""
    policy = one_table('unit = "id"\nmax_rows = 1_000_000_000', "x = { min = 0, max = 1e6 }")
    world = make("SELECT i % 5000 AS id, 40 AS x FROM range(15000) t(i)", policy)
    assert world.rows("SELECT SUM(x) FROM t", epsilon=10)[0][0] == pytest.approx(600_000, rel=0.05)
