"""Query a large Parquet file, which DuckDB reads in place: python large_parquet.py [ROWS]"""

import sys
import tempfile
import time
from pathlib import Path

import duckdb

import dpsql

ROWS = int(sys.argv[1]) if sys.argv[1:] else 20_000_000
RIDES = """
SELECT hash(i) % ($rows // 20) AS rider, 1 + i % 5 AS zone, 2 + hash(i, 1) % 40 AS minutes
FROM range($rows) t(i)
"""
POLICY = """
[budget]
epsilon = 1.0

[engine]
memory_limit = "2GB"  # what does not fit goes to disk

[tables.rides]
source = "rides.parquet"
unit = "rider"
columns.zone = { min = 1, max = 5 }
columns.minutes = { min = 0, max = 60 }
"""

with tempfile.TemporaryDirectory() as folder:
    duckdb.sql(RIDES, params={"rows": ROWS}).write_parquet(f"{folder}/rides.parquet")
    (policy := Path(folder, "dpsql.toml")).write_text(POLICY)

    with dpsql.connect(policy) as con, con.cursor() as cur:
        start = time.perf_counter()
        cur.execute("SELECT zone, COUNT(*), AVG(minutes) FROM rides GROUP BY zone", epsilon=1)
        print(f"{ROWS:,} rows in {time.perf_counter() - start:.1f} s")
        for zone, rides, minutes in cur:
            print(f"zone {zone}: {rides:,} rides of {minutes:.2f} minutes")
