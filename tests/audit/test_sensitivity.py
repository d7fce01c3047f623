"""Random hostile queries keep within their claims. `python -m audit.cases` runs many more."""

import pytest
from audit.cases import QUERIES_PER_CASE, faults_of, replays


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long
def test_one_hostile_person_moves_no_measurement_past_its_claim(seed):
    found = dict(replays(seed))
    assert {case: faults_of(each) for case, each in found.items() if faults_of(each)} == {}
    assert sum(bool(each.first.draws) for each in found.values()) >= QUERIES_PER_CASE / 2
