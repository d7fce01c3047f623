import itertools

import pytest
from support import BOUNDLESS, CLUB_POLICY, CLUB_TABLES, build


@pytest.fixture(scope="session")
def club(tmp_path_factory):
    world = build(tmp_path_factory.mktemp("club"), CLUB_TABLES, CLUB_POLICY)
    with world.con:
        yield world


@pytest.fixture
def make(tmp_path):
    """make(rows, policy): a world of one table, t, or of a dict of tables."""
    numbers, made = itertools.count(), []

    def make(tables, policy, budget=BOUNDLESS):
        tables = {"t": tables} if isinstance(tables, str) else tables
        made.append(build(tmp_path / str(next(numbers)), tables, policy, budget))
        return made[-1]

    yield make
    for world in made:
        world.con.close()
