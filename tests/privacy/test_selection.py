from fractions import Fraction

import pytest
from scipy import stats

from dpsql.privacy.selection import ballot, select

FALSE_ALARM = 1e-9


@pytest.mark.parametrize("epsilon", ["0.01", "0.5", "3", "250", "5000"])
@pytest.mark.parametrize("delta", ["1e-12", "1e-6", "0.01"])
def test_the_threshold_is_the_least_that_keeps_delta(epsilon, delta):
    rules = ballot(Fraction(epsilon), Fraction(delta), None)
    noise = stats.dlaplace(float(epsilon) / rules.votes)

    def lone_groups_shown(threshold):
        return rules.votes * noise.cdf(1 - threshold)

    assert lone_groups_shown(rules.threshold) <= float(delta)
    assert lone_groups_shown(rules.threshold - 1) > float(delta)


def test_lone_groups_pass_as_often_as_theory_says():
    rules, groups = ballot(Fraction(1, 2), Fraction(1, 10), None), 30_000
    shown = len(select(dict.fromkeys(range(groups), 1), rules))

    def likely(scale):
        chance = stats.dlaplace(1 / scale).cdf(1 - rules.threshold)
        return stats.binomtest(shown, groups, chance).pvalue > FALSE_ALARM

    assert likely(2)
    assert not likely(2 * 0.7)
    assert not likely(2 * 1.3)
