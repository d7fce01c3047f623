"""Set a server's allowances against the time that mechanisms take, and fit their constants.

    python -m benchmarks.studies.allowances [--rows 30000 3000000] [--scales 0.01 0.1 1]
        [--queries FOLDER] [--data FOLDER] [--engine postgres|spark] [--every N] [--cpu] [--fit]

Each line is one noisy table: how many times its span fits in its allowance, and both in ms. Under 1
is an overrun. The queries are those of allowances.sql, on a shop whose rows are in no order, and
those in FOLDER on TPC-H.

--cpu  on a busy machine: run DuckDB on one thread, and take processor time
--fit  print the costs of dpsql/timing/work.py that would leave each span a margin and wait least.
       None falls below half of what it is, as these queries cannot tell all units apart.
"""

import argparse
import gc
import statistics
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import duckdb
import numpy as np
from numpy.typing import NDArray

import dpsql
from benchmarks.data import policies, queries, tpch
from benchmarks.engines.postgres_server import Server
from dpsql.curator import running
from dpsql.curator.curator import Curator
from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.mechanisms.table import NoisyTable
from dpsql.policy.load import load
from dpsql.privacy.accounting import Cost
from dpsql.timing.allowance import Timetable
from dpsql.timing.machine import calibrate
from dpsql.timing.work import SECONDS, Unit, no_work

Tables = dict[str, tuple[Path, str]]  # each one's file and facts

OFFER, MARGIN = Cost(1, 1e-6), 1.3
SHOP = {
    "users": (
        "SELECT i AS user_id, 18 + hash(i) % 70 AS age, ['free', 'pro'][1 + i % 2] AS plan "
        "FROM range({rows} // 10) t(i)",
        """unit = "user_id"
        max_rows = 1
        columns.age = { min = 0, max = 100 }
        columns.plan.values = ["free", "pro"]""",
    ),
    "events": (
        """SELECT (hash(i, 1) % ({rows} // 10))::BIGINT AS user_id, md5(i::VARCHAR) AS token,
        TIMESTAMP '2025-01-01' + to_minutes((hash(i, 2) % 129600)::INT) AS ts,
        ['view', 'click', 'buy'][1 + i % 3] AS kind, '/p/' || hash(i, 3) % 200 AS page,
        hash(i, 4) % 10000 / 10 AS ms FROM range({rows}) t(i)""",
        """unit = "user_id"
        columns.kind.values = ["view", "click", "buy"]
        columns.ts = { min = 2025-01-01, max = 2025-03-31 }
        columns.ms = { min = 0, max = 1000 }""",
    ),
    "orders": (
        """SELECT i AS order_id, (hash(i, 5) % ({rows} // 10))::BIGINT AS user_id,
        DATE '2025-01-01' + (hash(i, 6) % 90)::INT AS day, ['open', 'paid'][1 + i % 2] AS status,
        (hash(i, 7) % 40000 / 100)::DECIMAL(12, 2) AS total FROM range({rows} // 3) t(i)""",
        """unit = "user_id"
        columns.day = { min = 2025-01-01, max = 2025-03-31 }
        columns.status.values = ["open", "paid"]""",
    ),
    "items": (
        """SELECT (hash(i, 8) % ({rows} // 3))::BIGINT AS order_id, 1 + i % 10 AS qty,
        (hash(i, 9) % 2000)::BIGINT AS product_id, hash(i, 10) % 8000 / 100 AS price
        FROM range({rows}) t(i)""",
        """unit = { via = "order_id", references = "orders.order_id" }
        columns.qty = { min = 1, max = 10 }""",
    ),
    "survey": (
        """SELECT (hash(i, 11) % 11)::INT AS score, hash(i, 12) % 90000 / 1 AS income,
        ['north', 'south'][1 + i % 2] AS region FROM range({rows}) t(i)""",
        """one_row_per_person = true
        columns.score = { min = 0, max = 10 }
        columns.income = { min = 0, max = 100000 }
        columns.region.values = ["north", "south"]""",
    ),
    "products": (
        "SELECT i AS product_id, 'product ' || i AS name, 'c' || i % 4 AS category "
        "FROM range(2000) t(i)",
        "public = true",
    ),
}


@dataclass(frozen=True)
class Span:
    title: str
    parts: NDArray[np.float64]  # of its allowance: the seconds for each unit
    seconds: float


def shop(folder: Path, rows: int) -> Tables:
    tables = {}
    for name, (query, facts) in SHOP.items():
        if not (file := folder / f"shop-{rows}-{name}.parquet").exists():
            duckdb.execute(f"COPY ({query.format(rows=rows)}) TO ? (FORMAT parquet)", [str(file)])
        tables[name] = (file, facts)
    return tables


@contextmanager
def placed(engine: str | None, work: Path, tables: Tables) -> Iterator[Path]:
    """A policy for the tables, on DuckDB or on another engine that is started for them."""
    if engine != "postgres":
        section = '[engine]\nurl = "spark:local"' if engine else ""
        yield policies.write(work / "dpsql.toml", tables, section)
        return
    with Server.running() as server:
        schema = server.new_schema()
        for name, (file, _) in tables.items():
            server.load(file, f"{schema}.{name}")
        stored = {name: (f"{schema}.{name}", facts) for name, (_, facts) in tables.items()}
        yield policies.write(work / "dpsql.toml", stored, f'[engine]\nurl = "{server.url}"')


def spans(policy: Path, texts: Mapping[str, str], *, cpu: bool) -> Iterator[Span]:
    """Each query is asked once, as on a server."""
    seconds, run = dict[str, float](), running.run
    clock = time.process_time if cpu else time.perf_counter

    def timed(table: NoisyTable, *rest: Any) -> Any:
        start = clock()
        released = run(table, *rest)
        seconds[table.name] = clock() - start
        return released

    with closing(Curator(load(policy))) as curator, patch.object(running, "run", timed):
        engine, machine = curator._engine, calibrate(curator._engine, curator.schema, clock)
        if cpu and isinstance(engine, DuckDBEngine):
            machine = replace(machine, threads=1)
            with engine.for_owner() as cursor:
                cursor.execute("SET threads = 1")
        print(
            f"Python takes {machine.python:.2f} times as long as on the reference machine,", end=" "
        )
        print(f"and DuckDB {machine.engine:.2f}.")
        timetable = Timetable(machine, engine, curator._sandbox, curator.schema)
        gc.freeze()
        for title, sql in texts.items():
            with suppress(dpsql.RefusedError):
                curator.answer(sql, (), OFFER)
                with engine.snapshot():
                    counted = timetable.work(curator.plan(sql, (), OFFER))
                for name, work in counted.items():
                    parts = [timetable.seconds(no_work() | {unit: work[unit]}) for unit in Unit]
                    yield Span(title, np.array(parts), seconds[name])


def fit(found: Sequence[Span]) -> dict[str, str]:
    """Scale each unit's cost, so that the allowances are the fewest times their spans in all."""
    from scipy.optimize import linprog  # type: ignore[import-untyped]

    shares = np.array([span.parts / span.seconds for span in found])
    least = np.full(len(found), -MARGIN)
    scales = linprog(shares.sum(axis=0), -shares, least, bounds=(0.5, None)).x
    return {unit.name: f"{SECONDS[unit] * s:.2g}" for unit, s in zip(Unit, scales, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--rows", type=int, nargs="*", default=[30_000, 3_000_000], help="of the shop's events")
    add("--scales", type=float, nargs="*", default=[0.01, 0.1, 1], help="of TPC-H")
    add("--queries", type=Path, metavar="FOLDER", help="has TPC-H's; without it, only the shop")
    add("--data", type=Path, metavar="FOLDER", help="keep the rows here, for the next time")
    add("--engine", choices=("postgres", "spark"))
    add("--every", type=int, default=1, metavar="N", help="ask only every Nth query")
    add("--cpu", action="store_true")
    add("--fit", action="store_true")
    options, found = parser.parse_args(), list[Span]()
    warnings.simplefilter("ignore", dpsql.Warning)
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (data := options.data or work).mkdir(parents=True, exist_ok=True)
        ours = queries.titled(Path(__file__).with_suffix(".sql"))
        worlds = {f"shop of {n:,} events": (shop(data, n), ours) for n in options.rows}
        for scale in options.scales if options.queries else ():
            tables = tpch.described(tpch.generate(data, scale))
            worlds[f"TPC-H at scale {scale:g}"] = (tables, queries.folder(options.queries))
        for name, (tables, texts) in worlds.items():
            print(f"\n{name}")
            ratios = []
            with placed(options.engine, work, tables) as policy:
                for span in spans(
                    policy, dict([*texts.items()][:: options.every]), cpu=options.cpu
                ):
                    found.append(span)
                    ratios.append((allowance := span.parts.sum()) / span.seconds)
                    times = f"{1000 * allowance:8.0f}{1000 * span.seconds:8.0f}"
                    print(f"{ratios[-1]:6.1f}{times}  {span.title}", flush=True)
            print(
                f"least {min(ratios):.2f}, geometric mean {statistics.geometric_mean(ratios):.2f}"
            )
    if options.fit:
        print(fit(found))


if __name__ == "__main__":
    main()
