"""Measure the error for the ε spent, and how often the 95% intervals hold the truth.

    python -m benchmarks.studies.accuracy [tpch] [shapes] [limits] [--draws N]

tpch     many rows a person and no limit declared, at scale 0.1
shapes   nothing declared: heavy tails, signs, tiny and huge values, few people
limits   max_rows that is exact, far too loose, or not declared
"""

import argparse
import statistics
from collections.abc import Iterable

import numpy as np

from benchmarks.draws import Answer, answers
from benchmarks.parts.people import QUESTIONS
from benchmarks.studies import worlds
from benchmarks.tasks import DELTA, Row

EPSILON = 1.0
LOTS = "(1 + hash(i, 'u') % 1000000) / 1e6 AS u, hash(i, 'v') % 1000000 / 1e6 AS v"
NORMAL = "sqrt(-2 * ln(u)) * cos(2 * pi() * v)"
SHAPES = {
    "uniform": "100 * u",
    "log-normal": f"exp(3 + {NORMAL})",
    "Pareto, index 2": "1 / sqrt(u)",
    "signed": f"20 + 50 * {NORMAL}",
    "near 1e-9": "2e-9 * u",
    "near 1e12": "2e12 * u",
}
HEADING = "  median    p99 / median  covered  Gaussian  unsure"


def main() -> None:
    parts = {"tpch": many_rows, "shapes": shapes, "limits": limits}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--draws", type=int, default=2000)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    print(f"ε = {EPSILON:g}, δ = {DELTA}; errors are relative to plain DuckDB's answer")
    for name in options.parts or parts:
        print(f"\n{f'{options.draws:,} draws':38}{HEADING}")
        parts[name](options.draws)


def many_rows(draws: int) -> None:
    with worlds.of_tpch(0.1) as world:
        for question in QUESTIONS:
            measure(question.name, world, question.sql(), draws)


def shapes(draws: int) -> None:
    for name, value in SHAPES.items():
        for people in (20, 300, 3000):
            rows = f"SELECT {value} AS x FROM (SELECT {LOTS} FROM range({people}) t(i))"
            with worlds.made({"t": (rows, "one_row_per_person = true")}) as world:
                for call in ("SUM", "AVG"):
                    title = f"{name}, {people:,} people, {call}"
                    measure(title, world, f"SELECT {call}(x) FROM t", draws)


def limits(draws: int) -> None:
    for people in (300, 30_000):
        rows = f"SELECT id FROM range({people}) a(id), range(20) b(n) WHERE n <= id % 20"
        for declared in ("max_rows = 20", "max_rows = 100", "max_rows = 10_000", ""):
            with worlds.made({"t": (rows, f'unit = "id"\n{declared}')}) as world:
                title = f"{people:,} people, {declared or 'no limit'}"
                measure(title, world, "SELECT COUNT(*) FROM t", draws)


def measure(name: str, world: worlds.World, sql: str, draws: int) -> None:
    connection, plain = world
    report(name, answers(connection, sql, EPSILON, DELTA, draws), plain.execute(sql).fetchall())


def report(name: str, found: Iterable[Answer], exact: list[Row]) -> None:
    """Over the last column of every group that has rows. NULL counts as an error of 100%.

    The tail is that of the group in which it is worst.
    """
    truth = {row[:-1]: float(row[-1]) for row in exact}
    errors, covered, gaussian, unsure = {key: list[float]() for key in truth}, [], [], []
    for answer in found:
        gaussian.append(any("Gaussian" in note for note in answer.notes))
        unsure.append(any("unsure" in note for note in answer.notes))
        for row, (*_, interval) in zip(answer.rows, answer.intervals, strict=True):
            if (true := truth.get(row[:-1])) is not None:
                errors[row[:-1]].append(abs(float(row[-1] or 0) / true - 1))
                covered.append(interval is not None and interval[0] <= true <= interval[1])
    median = np.median(list(errors.values()))
    tail = max(np.quantile(each, 0.99) / np.median(each) for each in errors.values())
    shares = "".join(f"{statistics.fmean(each):9.0%}" for each in (covered, gaussian, unsure))
    print(f"{name:38}{100 * median:7.3g}%{tail:16.1f}{shares}", flush=True)


if __name__ == "__main__":
    main()
