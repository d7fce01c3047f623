"""No literal makes a query end differently on a table with rows and on one without.

`extremes/neighbours.py` tries many more.
"""

import re
from dataclasses import replace
from functools import partial

import pytest
from analysis.extremes.neighbours import on_duckdb
from analysis.extremes.places import on_each_row

from dpsql.analysis.rows import frames
from dpsql.analysis.values import guard


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with on_duckdb(tmp_path_factory.mktemp("neighbours")) as found:
        yield found


@pytest.fixture
def neighbours(opened):
    return replace(opened, faults=[])


def only(draw, pattern):
    """Of all that is drawn, the uses of one kind, so that a fault in it is found in seconds."""
    return lambda: next(part for part in iter(draw, None) if re.search(pattern, part))


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2, 3))])
def test_random_literals_end_alike(neighbours, seed):
    neighbours.sweep(seed)
    assert neighbours.faults == []
    assert neighbours.answered > neighbours.refused > 0


@pytest.mark.long
def test_the_sweep_finds_a_pattern_that_splits_a_character(neighbours, monkeypatch):
    monkeypatch.setattr(guard, "allow_literals", lambda _: None)
    draw = only(partial(neighbours.uses(0).text, 1), r"regexp_.*\\B")
    for _ in range(20):
        neighbours.screen(neighbours.valid(draw))
        if any(r"\\B" in fault for fault in neighbours.faults):
            return
    pytest.fail("no fault was found")


@pytest.mark.long
def test_the_sweep_finds_a_frame_whose_ends_differ_in_type(neighbours, monkeypatch):
    """Each end is still added to the key inside TRY, but in its own type."""
    monkeypatch.setattr(frames, "_types", lambda *_: ("", ""))
    for name in ("cast", "try_cast"):
        monkeypatch.setattr(frames, name, lambda value, _: value.copy())
    draw = only(neighbours.uses(0).window, r"BY date_0 .*INTERVAL.* \d{9}")
    for _ in range(20):
        neighbours.compare(on_each_row, neighbours.valid(draw))
        if any("answered without" in fault for fault in neighbours.faults):
            return
    pytest.fail("no fault was found")
