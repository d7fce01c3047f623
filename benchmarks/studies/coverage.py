"""Measure how often the 95% interval of an expression holds the truth, through the public API.

    python -m benchmarks.studies.coverage [--people 300] [--epsilon 1] [--trials 4000]

Every trial is a group with the same rows and its own noise. Nothing is clipped to a bound.

given    the share of values that have an interval
covered  the share of those intervals that hold the truth
±        the median half-width, over the truth
"""

import argparse
import statistics
from typing import Any

from benchmarks.studies import worlds

ROWS = """SELECT g, i % 4 AS k, i ** 1.5 / {people} ** 1.5 * 100 AS x, 1000.0 + i % 11 AS narrow,
    (i * 7 % 50 - 10)::INT AS y, i % 10 / 100 AS discount
    FROM range({trials}) a(g), range({people}) b(i)"""
FACTS = """one_row_per_person = true
[tables.t.columns]
g = {{ min = 0, max = {last} }}
k = {{ min = 0, max = 3 }}
x = {{ min = 0, max = 100 }}
y = {{ min = -10, max = 40 }}
narrow = {{ min = 1000, max = 1010 }}
discount = {{ min = 0, max = 0.1 }}
"""
VOLUME = "x * (1 - discount)"
EXPRESSIONS = [
    "SUM(x) / SUM(y)",
    "SUM(x) / COUNT(*)",
    "SUM(x) / COUNT(x)",
    "SUM(narrow) / COUNT(narrow)",
    "100.0 * COUNT(*) FILTER (k = 1) / COUNT(*)",
    "round(SUM(x) / NULLIF(COUNT(*), 0), 2)",
    "CASE WHEN COUNT(*) > 0 THEN SUM(x) / COUNT(*) ELSE 0 END",
    "SUM(x) - SUM(y)",
    "AVG(x) - AVG(y)",
    "COUNT(*) - COUNT(*) FILTER (k = 1)",
    "AVG(x) * COUNT(*)",
    "AVG(x) * COUNT(x)",
    "SUM(x) / (SUM(x) + SUM(y))",
    "STDDEV(x) / AVG(x)",
    "AVG(x * x) - AVG(x) ** 2",
    "ln(SUM(x)) - ln(SUM(y))",
    f"SUM(CASE WHEN k = 1 THEN {VOLUME} ELSE 0 END) / SUM({VOLUME})",  # as in TPC-H Q8
    f"100.00 * SUM(CASE WHEN k < 2 THEN {VOLUME} ELSE 0 END) / SUM({VOLUME})",  # and Q14
]
COUNTS = "WITH c AS (SELECT g, k, COUNT(*) AS n, SUM(x) AS s, AVG(x) AS m FROM t GROUP BY g, k)"
QUERIES = {each: f"SELECT {each} FROM t GROUP BY g" for each in EXPRESSIONS} | {
    "difference across a join": f"""{COUNTS} SELECT a.s - b.s FROM c a JOIN c b USING (g)
        WHERE a.k = 0 AND b.k = 3""",
    "s - LAG(s)": f"""{COUNTS} SELECT s - LAG(s) OVER (PARTITION BY g ORDER BY k) FROM c
        QUALIFY k = 2""",
    "share of a total": """SELECT SUM(x) / SUM(SUM(x)) OVER (PARTITION BY g) FROM t GROUP BY g, k
        QUALIFY k = 1""",
    "running total": """SELECT SUM(SUM(x)) OVER (PARTITION BY g ORDER BY k) FROM t GROUP BY g, k
        QUALIFY k = 2""",
    "SUM of sums": f"{COUNTS} SELECT SUM(s) FROM c GROUP BY g",
    "AVG of means": f"{COUNTS} SELECT AVG(m) FROM c GROUP BY g",
    "ratio in a ROLLUP total": """SELECT SUM(x) / COUNT(x) FROM t GROUP BY g, ROLLUP(k)
        HAVING k IS NULL""",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, default=300)
    parser.add_argument("--epsilon", type=float, default=1)
    parser.add_argument("--trials", type=int, default=4000)
    options = parser.parse_args()
    rows = ROWS.format(people=options.people, trials=options.trials)
    print(f"{options.trials:,} trials of {options.people:,} people at ε = {options.epsilon:g}")
    print("  given  covered       ±")
    with worlds.made({"t": (rows, FACTS.format(last=options.trials - 1))}) as (connection, plain):
        plain.execute("CREATE TEMP TABLE t AS FROM t WHERE g = 0")
        for name, sql in QUERIES.items():
            ((truth,),) = plain.execute(sql).fetchall()
            cursor = connection.cursor().execute(sql, epsilon=options.epsilon)
            print(f"{summary([cell for (cell,) in cursor.intervals], truth)}  {name}", flush=True)


def summary(cells: list[Any], truth: float) -> str:
    if not (given := [cell for cell in cells if cell]):
        return f"{0:7.1%}{'':17}"
    covered = sum(low <= truth <= high for low, high in given) / len(given)
    width = statistics.median(high - low for low, high in given) / 2 / abs(truth)
    return f"{len(given) / len(cells):7.1%}{covered:9.1%}{width:8.1%}"


if __name__ == "__main__":
    main()
