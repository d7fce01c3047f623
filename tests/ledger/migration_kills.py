"""Kill processes that migrate copies of a zCDP ledger, and print how each ended.

    python -m ledger.migration_kills LEDGER FOLDER

Some die at a write past a limit on a file's size, which is inside SQLite's COMMIT. The others die
before an SQL statement, each later than the last, until one gets to the end.
"""

import itertools
import os
import resource
import shutil
import signal
import sqlite3
import sys
from pathlib import Path

from dpsql.ledger import Ledger
from dpsql.privacy.accounting import Accounting, Cost


def _migrate(path, size, statement):
    counted = itertools.count(1)

    def count(_):
        if next(counted) == statement:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, connect=sqlite3.connect, **options):
        (db := connect(*arguments, **options)).set_trace_callback(count)
        return db

    sqlite3.connect = traced
    if size:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    Ledger(path, Cost(10.0, 1e-4), Accounting.ZCDP).budget()


def main(old, folder):
    folder.mkdir()
    sizes = [(size, 0) for size in (5000, old.stat().st_size)]
    for number, fatal in enumerate(sizes + [(0, n) for n in range(1, 999, 3)]):
        shutil.copy(old, path := folder / str(number))
        if not (child := os.fork()):
            try:
                _migrate(path, *fatal)
                os._exit(0)
            finally:
                os._exit(1)
        print(status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        if status >= 0:
            return


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
