"""Measuring once and repeating the noise gives the errors that whole queries give."""

import numpy as np
import pytest

from benchmarks import draws
from benchmarks.studies import worlds
from benchmarks.tasks import CALLS

ROWS = "SELECT (i * 37 % 100)::DOUBLE AS x FROM range(200) t(i)"
FACTS = "one_row_per_person = true\ncolumns.x = { min = 0, max = 100 }"
RUNS = 1500


@pytest.fixture(scope="module")
def world():
    copies = f"SELECT g, x FROM ({ROWS}), range({RUNS}) c(g)"
    keyed = f"{FACTS}\ncolumns.g = {{ min = 0, max = {RUNS - 1} }}"
    with worlds.made({"t": (ROWS, FACTS), "copies": (copies, keyed)}) as made:
        yield made


def differ(a, b):
    """Whether two samples' means are more than 6 standard errors apart.

    By the normal approximation that is a false alarm 2e-9 of the time. There are eight such
    comparisons, so the rate stays under 1e-6 even if the approximation is off sixtyfold.
    """
    return abs(a.mean() - b.mean()) > 6 * np.sqrt(a.var() / len(a) + b.var() / len(b))


@pytest.mark.parametrize("call", CALLS.values())
def test_repeats_agree_with_whole_queries(world, call):
    """The whole query has a group for each copy of the people, and so a draw for each.

    The sizes of the errors may differ by about a quarter. At half the ε they are twice as large,
    which is about 14 standard errors and must be rejected.
    """
    connection, plain = world
    ((truth,),) = plain.execute(sql := f"SELECT {call} FROM t").fetchall()
    cursor = connection.cursor().execute(f"SELECT {call} FROM copies GROUP BY g", epsilon=1)
    whole, repeated, wrong = (
        np.array(rows, float).reshape(RUNS) - truth
        for rows in (
            cursor.fetchall(),
            *(draws.at_once(connection, sql, e, RUNS) for e in (1, 0.5)),
        )
    )
    assert not differ(repeated, whole)
    assert not differ(abs(repeated), abs(whole))
    assert differ(abs(wrong), abs(whole))


def test_a_query_with_groups_is_not_repeated(world):
    with pytest.raises(ValueError, match="no keys"):
        draws.at_once(world[0], "SELECT COUNT(*) FROM copies GROUP BY g", 1, 2)


def test_answers_have_fresh_noise(world):
    found = draws.answers(world[0], "SELECT SUM(x) FROM t", 1, 0, 3)
    assert len({answer.rows[0] for answer in found}) > 1
