"""`make test-engines` runs this folder. A test that takes `server` runs on each engine.

One that takes `server`, `postgres` or `site` runs on each version of PostgreSQL that is installed.
"""

from contextlib import ExitStack
from functools import cache

import pytest
from on_engines import postgres_server, postgres_site, spark_server

VERSIONS = {f"postgres{version}": version for version in postgres_server.installed()}


@pytest.fixture(scope="session")
def started():
    """Gives the server of a version, which is started once."""
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(postgres_server.running(VERSIONS[name])))


@pytest.fixture(scope="session", params=VERSIONS)
def postgres(request, started):
    return started(request.param)


@pytest.fixture
def site(postgres, tmp_path):
    with postgres_site.site_on(postgres, tmp_path) as site:
        yield site


@pytest.fixture(scope="session")
def spark():
    return spark_server.Local()


@pytest.fixture(scope="session", params=[*VERSIONS, "spark"])
def server(request, started):
    return started(request.param) if request.param in VERSIONS else request.getfixturevalue("spark")
