import itertools
from dataclasses import dataclass

import pytest
from in_browser.browser import Page, chromium
from serving import Served, serving
from support import write

TABLES = {
    "people": """
        SELECT i AS id, ['free', 'free', 'plus', 'pro'][1 + i % 4] AS plan,
            (18 + i % 60)::INT AS age, ['Oslo', 'Quito'][1 + i % 2] AS town
        FROM range(4000) t(i)""",
    "orders": "SELECT i % 4000 AS id, (i % 500 / 10)::DECIMAL(8, 2) AS total FROM range(9000) t(i)",
    "numbers": "SELECT i FROM range(1200) t(i)",
    "signs": """
        SELECT '<img src=x onerror=alert(1)>' AS "<b>name</b>",
            'a' || chr(8238) || 'b' || chr(27) || chr(10) AS hidden, 3 AS "<i>size</i>" """,
    "cells": """
        SELECT unnest(['=1+1', ' +x', '@a', '-5', '-5e3', '-', '\uff1d1', '\ta', '\x85=', 'a,b',
            'say "hi"', 'two\nlines', 'a\r', '', NULL, 'é😀']) AS "=t" """,
    "kinds": """
        SELECT 2.0::DOUBLE AS whole, 1e-7::DOUBLE AS small, -1e22::DOUBLE AS large,
            '-inf'::DOUBLE AS endless, 'nan'::DOUBLE AS nan, -1.50::DECIMAL(8, 2) AS price,
            9007199254740993 AS long, true AS yes, DATE '2025-01-31' AS on_day,
            TIMESTAMP '2025-01-31 10:00:00.5' AS moment, TIMESTAMP '2025-01-01' AS midnight,
            TIME '12:00:00' AS noon, INTERVAL 26 HOURS AS span, '\\xAB'::BLOB AS raw,
            '00000000-0000-0000-0000-00000000000a'::UUID AS code, ['a', 'it''s', NULL] AS words""",
}
POLICY = """
[query]
epsilon = 0.5

[tables.people]
source = "people.parquet"
unit = "id"
max_rows = 1
columns.plan = { values = ["free", "plus", "pro"] }
columns.age = { min = 18, max = 90 }

[tables.orders]
source = "orders.parquet"
unit = "id"
""" + "".join(
    f'[tables.{name}]\nsource = "{name}.parquet"\npublic = true\n'
    for name in ("numbers", "signs", "cells", "kinds")
)

_NAMES = (f"analyst{n}" for n in itertools.count(1))


@dataclass
class Analyst:
    served: Served
    name: str
    token: str

    def get(self, path):
        return self.served.send(f"/v1/{path}", self.token).json

    @property
    def charges(self):
        return [entry["cost"]["epsilon"] for entry in self.get("history")["entries"]]


@pytest.fixture(scope="session")
def driver():
    with chromium() as found:
        yield found


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    with serving(write(tmp_path_factory.mktemp("page"), TABLES, POLICY)) as found:
        yield found


@pytest.fixture
def analyst(served):
    return Analyst(served, name := next(_NAMES), served.add(name, 10, 1e-4))


@pytest.fixture
def tab(driver):
    """An empty tab. Whatever a test does there, the page must log no error and stay at home."""
    page = Page(driver)
    page.look()
    yield page
    home = page.script("sessionStorage.clear(); return location.origin")
    driver.get("about:blank")
    urls, complaints = [each["url"] for each in page.requests()], page.complaints()
    assert [url for url in urls if url.startswith("http") and not url.startswith(f"{home}/")] == []
    assert complaints == []


@pytest.fixture
def page(tab, served, analyst):
    return tab.open(served.url, analyst.token)
