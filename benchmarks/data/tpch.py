"""The TPC-H tables, with customers as the people."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PEOPLE = {"customer": "c_custkey", "orders": "o_custkey"}  # the columns that name a person
TABLES = {
    "customer": 'unit = "c_custkey"\nmax_rows = 1',
    "orders": """
        unit = "o_custkey"
        columns.o_orderpriority.values = [
            "1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW",
        ]
        columns.o_orderdate = { min = 1992-01-01, max = 1998-08-02 }""",
    "lineitem": """
        unit = { via = "l_orderkey", references = "orders.o_orderkey" }
        columns.l_linestatus.values = ["F", "O"]
        columns.l_returnflag.values = ["A", "N", "R"]
        columns.l_shipmode.values = ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"]
        columns.l_shipdate = { min = 1992-01-01, max = 1998-12-31 }
        columns.l_discount = { min = 0, max = 0.1 }
        columns.l_extendedprice = { min = 0, max = 105_000 }
        columns.l_quantity = { min = 1, max = 50 }
        columns.l_tax = { min = 0, max = 0.08 }""",
    **dict.fromkeys(("part", "partsupp", "supplier", "nation", "region"), "public = true"),
}


def generate(folder: Path, scale: float) -> Path:
    """A folder inside `folder` with NAME.parquet for each table, made once."""
    target = folder.resolve() / f"tpch-{scale:g}"
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        tool = shutil.which("tpchgen-cli", path=Path(sys.executable).parent) or "tpchgen-cli"
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            rows = Path(scratch) / "rows"
            command = [tool, "parquet", "-s", str(scale), f"--output-dir={rows}"]
            subprocess.run(command, check=True, capture_output=True)
            rows.rename(target)
    return target


def described(data: Path) -> dict[str, tuple[Path, str]]:
    """The tables in a generated folder, as `policies.write` takes them."""
    return {name: (data / f"{name}.parquet", facts) for name, facts in TABLES.items()}
