"""Load, kill and time `dpsql serve`, and print Markdown tables. See docs/benchmarking.md."""

import argparse
import signal
import sqlite3
import sys
import tempfile
import warnings
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import dpsql
from benchmarks.running.libraries import PACKAGE
from benchmarks.server import checks, latency, load, site, tables, workload
from benchmarks.server.records import RunError


@dataclass(frozen=True)
class Size:
    clients: int
    queries: int
    kills: int
    own_share: Fraction  # of what they need, that the two analysts who run out have
    total_share: Fraction  # of what all can then spend, that the total has
    repeats: int
    turns: int
    judges_latency: bool


# With few queries, the budgets must fall well short, to run out whatever the order.
SIZES = {
    "full": Size(32, 5000, 3, Fraction("0.8"), Fraction("0.97"), 200, 200, judges_latency=True),
    "quick": Size(32, 1000, 3, Fraction("0.8"), Fraction("0.95"), 200, 40, judges_latency=True),
    "tiny": Size(4, 24, 1, Fraction("0.25"), Fraction("0.8"), 4, 1, judges_latency=False),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.server", description=__doc__)
    add = parser.add_argument
    add("size", nargs="?", choices=SIZES, default="full", help="tiny does not judge latency")
    add("--only", choices=("load", "latency"), help="measure this alone")
    add("--work", type=Path, default=PACKAGE.parent / ".bench", metavar="FOLDER")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server ends too
    warnings.simplefilter("ignore", dpsql.Warning)
    try:
        options.work.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=options.work) as folder:
            failures = _measure(SIZES[options.size], options.only, Path(folder).resolve())
    except (RunError, OSError, sqlite3.Error, dpsql.Error) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    if failures:
        sys.exit("\n".join(f"Failed: {each}" for each in failures))
    print("Every check passed.", file=sys.stderr)


def _measure(size: Size, only: str | None, work: Path) -> list[str]:
    """Prints each table when it has it, and returns the failures."""
    queries, failures = workload.queries(size.queries), list[str]()
    unspent = site.make(work, workload.budgets(queries, size.own_share, size.total_share))
    if only != "latency":
        runs = {}
        for name, kills in {"undisturbed": 0, "killed": size.kills}.items():
            print(f"Under load, {name}.", file=sys.stderr)
            runs[name] = load.run(unspent.copy(name), queries, size.clients, kills, size.repeats)
            found = checks.failures(runs[name])
            print("\n".join(found) or "Its checks passed.", file=sys.stderr)  # the next is long
            failures += (f"{name} run. {each}" for each in found)
        print(tables.load(runs), end="\n\n", flush=True)
    if only != "load":
        ratios = latency.ratios(unspent.copy("served"), unspent.copy("local"), size.turns)
        print(tables.latency(ratios, size.turns), flush=True)
        failures += checks.slowness(ratios[-1].ratio) if size.judges_latency else []
    return failures


if __name__ == "__main__":
    main()
