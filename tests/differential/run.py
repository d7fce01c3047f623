"""Compare many random queries with DuckDB, and list every failure by kind.

PYTHONPATH=tests python -m differential.run [--count 2000] [--seed 0] [--show 2]
"""

import argparse
import itertools
import re
import sys
import tempfile
import traceback
import warnings
from collections import defaultdict
from pathlib import Path

from differential.compare import MismatchError, check
from differential.queries import generate
from differential.world import bookshop

import dpsql

SEEDS_PER_WORLD = 100


def cases(folder, seeds, server=None):
    """Each seed with its world and query. A seed fixes both, so it can be rerun alone."""
    for number, batch in itertools.groupby(seeds, lambda seed: seed // SEEDS_PER_WORLD):
        world = bookshop(folder / str(number), number, server)
        with world.con, world.plain:
            for seed in batch:
                yield seed, world, generate(seed)


def kind_of(error):
    if isinstance(error, MismatchError):
        return error.kind
    if isinstance(error, dpsql.Error):
        reason = re.sub(r"`[^`]*`|\"[^\"]*\"|\d+", "…", str(error).partition("\n")[0])
        return f"{type(error).__name__}: {reason[:120]}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--show", type=int, default=2, help="the shortest queries of each kind")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dpsql.Warning)
    failures, seeds = defaultdict(list), range(options.seed, options.seed + options.count)
    with tempfile.TemporaryDirectory() as folder:
        for seed, world, query in cases(Path(folder), seeds):
            try:
                check(world, query)
            except Exception as error:
                failures[kind_of(error)].append((seed, query.sql, str(error)))
    for kind, found in sorted(failures.items(), key=lambda item: -len(item[1])):
        found.sort(key=lambda failure: len(failure[1]))
        print(f"\n{len(found)} × {kind}\nseeds: {' '.join(str(f[0]) for f in found[:15])}")
        for seed, sql, message in found[: options.show]:
            print(f"  seed {seed}: {sql}\n    {message[:400]}")
    print(f"\n{len(seeds) - sum(map(len, failures.values()))} of {len(seeds)} queries agree")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
