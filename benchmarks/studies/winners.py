"""How much better the winners are when the count is not asked for.

Each query is run with and without its count selected. The loss of an answer is the true score of
the best k groups less that of those that it gives, so an open place loses all its score.

    python -m benchmarks.studies.winners [runs]
"""

import statistics
import sys

import dpsql
from benchmarks.studies import worlds

PAGES, EPSILON = 200, 0.2
# Popularity falls gently, so that the calls near the top are close.
PAGE = f"floor({PAGES} * pow((hash(i, 2) % 100000) / 100000, 1.15))::INT AS page"
TABLES = {
    "views": f"SELECT hash(i, 1) % 3000 AS id, {PAGE} FROM range(120000) t(i)",
    "few": f"SELECT hash(i, 1) % 20000 AS id, {PAGE} FROM range(30000) t(i)",
    "poll": f"SELECT i AS id, {PAGE} FROM range(6000) t(i)",
}
CASES = [
    ("views", "COUNT(DISTINCT id)", 1),
    ("views", "COUNT(DISTINCT id)", 5),
    ("views", "COUNT(*)", 1),
    ("views", "COUNT(*)", 5),
    ("views", "COUNT(*)", 20),
    ("few", "COUNT(*)", 5),
    ("poll", "COUNT(*)", 1),
    ("poll", "COUNT(*)", 5),
]


def compare(
    con: dpsql.Connection, true: dict[int, int], case: tuple[str, str, int], runs: int
) -> list[str]:
    """The mean loss of each form with its standard error, and how many places were filled."""
    table, score, k = case
    best, cells = sum(sorted(true.values(), reverse=True)[:k]), []
    for items in (f"page, {score}", "page"):
        sql = f"SELECT {items} FROM {table} GROUP BY 1 ORDER BY {score} DESC LIMIT {k}"
        answers = [con.cursor().execute(sql, epsilon=EPSILON).fetchall() for _ in range(runs)]
        losses = [best - sum(true.get(row[0], 0) for row in rows) for rows in answers]
        cells.append(f"{statistics.mean(losses):.1f} ± {statistics.stdev(losses) / runs**0.5:.1f}")
    return [*cells, f"{sum(map(len, answers)) / (runs * k):.0%}"]


def main(runs: int) -> None:
    facts = f'unit = "id"\ncolumns.page = {{ min = 0, max = {PAGES - 1} }}\n'
    tables = {t: (rows, facts + "max_rows = 1" * (t == "poll")) for t, rows in TABLES.items()}
    print("| table | score | k | loss, count selected | loss, winners only | places filled |")
    print("|---|---|---|---|---|---|")
    with worlds.made(tables) as (con, plain):
        for table, score, k in CASES:
            true = dict(plain.sql(f"SELECT page, {score} FROM {table} GROUP BY 1").fetchall())
            cells = compare(con, true, (table, score, k), runs)
            print(f"| {table} | {score} | {k} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
