"""Every engine leaves out the person whose rows would multiply, and nobody else."""

import pytest
from analysis.work.crowd import MULTIPLYING, POLICY, TABLES, WITHOUT
from support import build


@pytest.fixture(scope="module")
def crowd(server, tmp_path_factory):
    world = build(tmp_path_factory.mktemp("crowd"), TABLES, POLICY, server=server)
    with world.con:
        yield world


@pytest.fixture(scope="module")
def without(tmp_path_factory):
    world = build(tmp_path_factory.mktemp("without"), WITHOUT, POLICY)
    with world.con:
        yield world


@pytest.mark.parametrize("rows", MULTIPLYING.values(), ids=MULTIPLYING)
def test_one_person_is_left_out(crowd, without, rows):
    cursor = crowd.ask(sql := f"SELECT COUNT(*) FROM {rows}")
    assert cursor.fetchall() == without.plain.execute(sql).fetchall()
    assert "leaves out about 1 person " in cursor.notes[0]


def test_a_product_of_counts_past_any_number_fails_on_no_engine(crowd):
    joins = " ".join(f"JOIN events t{i} USING (id)" for i in range(7))
    assert crowd.rows(f"SELECT COUNT(*) FROM events {joins}") == [(0,)]
