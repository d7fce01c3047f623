"""`make test-engines` runs this folder. A test that takes `server` runs on each engine."""

import pytest
from on_engines import postgres_server, postgres_site, spark_server


@pytest.fixture(scope="session")
def postgres():
    with postgres_server.running() as server:
        yield server


@pytest.fixture
def site(postgres, tmp_path):
    with postgres_site.site_on(postgres, tmp_path) as site:
        yield site


@pytest.fixture(scope="session")
def spark():
    return spark_server.Local()


@pytest.fixture(scope="session", params=["postgres", "spark"])
def server(request):
    return request.getfixturevalue(request.param)
