import pytest

from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.policy.load import load


@pytest.fixture
def engine(tmp_path):
    """Opens a table `t` on the given files, with more of its policy if any."""
    opened = []

    def open_(*files, policy="", privacy_unit="one_row_per_person = true", suffix=".csv"):
        for index, data in enumerate(files):
            data = data if isinstance(data, bytes) else data.encode()
            (tmp_path / f"t{index}{suffix}").write_bytes(data)
        text = f'[budget]\nepsilon = 1\n[tables.t]\nsource = "t*{suffix}"\n{privacy_unit}\n{policy}'
        (tmp_path / "dpsql.toml").write_text(text, encoding="utf-8")
        opened.append(DuckDBEngine(load(tmp_path / "dpsql.toml")))
        return opened[-1]

    yield open_
    for each in opened:
        each.close()
