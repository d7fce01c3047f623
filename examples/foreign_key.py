"""Protect patients in three tables, one of which names them only through their visits."""

import tempfile
from pathlib import Path

import duckdb

import dpsql

TABLES = {
    "patients": "SELECT i AS patient_id, 18 + hash(i) % 70 AS age FROM range(10_000) t(i)",
    "visits": "SELECT i AS visit_id, hash(i) % 10_000 AS patient_id FROM range(40_000) t(i)",
    "tests": "SELECT hash(i) % 40_000 AS visit_id, 5 + i % 90 AS fee FROM range(90_000) t(i)",
}
POLICY = """
[budget]
epsilon = 2.0

[tables.patients]
source = "patients.parquet"
unit = "patient_id"
max_rows = 1

[tables.visits]
source = "visits.parquet"
unit = "patient_id"

[tables.tests]
source = "tests.parquet"
unit = { via = "visit_id", references = "visits.visit_id" }
columns.fee = { min = 0, max = 100 }
"""
QUERY = """
SELECT CASE WHEN age < 65 THEN 'under 65' ELSE '65 or over' END AS band, AVG(fee)
FROM patients JOIN visits USING (patient_id) JOIN tests USING (visit_id)
GROUP BY band
"""

with tempfile.TemporaryDirectory() as folder:
    for name, rows in TABLES.items():
        duckdb.sql(rows).write_parquet(f"{folder}/{name}.parquet")
    (policy := Path(folder, "dpsql.toml")).write_text(POLICY)

    with dpsql.connect(policy, epsilon=1) as con, con.cursor() as cur:
        for band, fee in cur.execute(QUERY):
            print(f"{band}: {fee:.2f} a test")
        try:  # a visit is one patient's, so a row for each would describe single people
            cur.execute("SELECT visit_id, SUM(fee) FROM tests GROUP BY visit_id")
        except dpsql.RefusedError as refusal:
            print(refusal)
