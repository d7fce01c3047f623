"""Ask random uses of literals of a table with rows and of one without, which must end alike.

PYTHONPATH=tests python -m analysis.extremes.neighbours [ENGINE [MINUTES [SEED]]]

ENGINE is duckdb, spark, or postgres with a version, as in postgres18.
"""

import random
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
from analysis.extremes.literals import Uses
from analysis.extremes.places import on_each_row
from analysis.extremes.trial import try_steps
from analysis.extremes.values import SIDE, TYPES, extreme_world
from support import World

import dpsql
from dpsql.analysis.syntax.allow import allow
from dpsql.analysis.syntax.parse import parse
from dpsql.analysis.values import guard
from dpsql.sql.types import MOMENTS, NUMBERS, Kind, kind

_BATCH, _SCREENED = 8, 64


@dataclass
class Neighbours:
    full: World
    empty: World
    types: dict  # of the columns to use
    is_translated: bool = False
    answered: int = 0
    refused: int = 0
    faults: list[str] = field(default_factory=list)

    def sweep(self, seed):
        uses = self.uses(seed)
        self.compare(uses.rng.choice([on_each_row, _in_a_filter]), self.valid(uses.step))
        self.compare(on_each_row, self.valid(uses.window))
        self.compare(on_each_row, self.valid(uses.of_a_person, _BATCH // 2))
        if not self.is_translated:
            self.screen(self.valid(uses.step, _SCREENED))

    def uses(self, seed):
        texts, numbers, moments = (
            [name for name, type_ in self.types.items() if kind(type_) in kinds]
            for kinds in ({Kind.TEXT, Kind.ENUM}, NUMBERS, MOMENTS)
        )
        return Uses(texts, numbers, moments, random.Random(seed), self.is_translated)

    def screen(self, steps):
        """Run the guarded steps by themselves on DuckDB's rows, which is many times quicker."""
        found = try_steps(self.full, steps)
        self.answered += len(found.ran)
        self.refused += len(found.refused)
        self.faults += (f"failed with rows: {part!r}" for part in found.failed)

    def compare(self, place, parts):
        """A part that is refused hides the others, so a batch is halved until it is answered."""
        if not parts:
            return
        ends = [_end(world, place(parts)) for world in (self.full, self.empty)]
        before = len(self.faults)
        if ends == ["answered"] * 2:
            self.answered += len(parts)
        elif len(parts) > 1:
            self.compare(place, parts[: len(parts) // 2])
            self.compare(place, parts[len(parts) // 2 :])
        elif ends == ["refused"] * 2:
            self.refused += 1
        if ends not in (["answered"] * 2, ["refused"] * 2) and len(self.faults) == before:
            self.faults.append(f"{ends[0]} with rows, {ends[1]} without: {place(parts)!r}")

    def valid(self, draw, count=_BATCH):
        """What the grammars refuse is only counted, as halving a batch for it takes long."""
        parts = []
        while len(parts) < count:
            try:
                self.empty.plain.sql(f"SELECT {(part := draw())} FROM t")
                for node in allow(parse(f"SELECT {part}", ())).walk():
                    guard.allow_literals(node)
                parts.append(part)
            except (duckdb.Error, UnicodeError):
                pass
            except dpsql.RefusedError:
                self.refused += 1
        return parts


@contextmanager
def on_duckdb(folder):
    full, empty = (extreme_world(folder / str(rows), rows, slots=[0]) for rows in (SIDE, 0))
    types = {f"{name}_0": type_.partition(" COLLATE")[0] for name, (type_, _) in TYPES.items()}
    types |= {"stamptz_0": "TIMESTAMP", "stamptz_ns_0": "TIMESTAMP"}  # as `kind` knows them
    with full.con, full.plain, empty.con, empty.plain:
        yield Neighbours(full, empty, types)


def _in_a_filter(parts):
    tests = " OR ".join(f"CAST({part} IS NULL AS INT) = n + 2" for part in parts)
    return f"SELECT COUNT(*) FROM t WHERE {tests}"


def _end(world, sql):
    before = world.con.budget()
    try:
        world.ask(sql)
    except dpsql.RefusedError:
        return "refused" if world.con.budget() == before else "refused and charged"
    except dpsql.Error as error:
        return type(error).__name__
    return "answered"


def _opened(engine, folder, stack):
    if engine == "duckdb":
        return on_duckdb(folder)
    from on_engines import extremes, postgres_server, spark_server

    if engine == "spark":
        return extremes.neighbours(folder, spark_server.Local())
    server = stack.enter_context(postgres_server.running(int(engine.removeprefix("postgres"))))
    return extremes.neighbours(folder, server)


def main(engine="duckdb", minutes="10", seed="0"):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        found = stack.enter_context(_opened(engine, Path(folder), stack))
        end, last = time.monotonic() + 60 * float(minutes), int(seed)
        while time.monotonic() < end:
            known = len(found.faults)
            found.sweep(last)
            for fault in found.faults[known:]:
                print(f"seed {last}: {fault}", flush=True)
            last += 1
    counts = f"{found.answered} answered, {found.refused} refused, {len(found.faults)} faults"
    print(f"{engine}, seeds {seed} to {last - 1}: {counts}")
    return bool(found.faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
