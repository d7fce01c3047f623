"""The owner's DuckDB file, and its versions."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb

from dpsql.engines.embedded import Connection, first_line
from dpsql.engines.versions.fixing import Fixed, fix
from dpsql.engines.versions.store import Store
from dpsql.policy.model import Policy
from dpsql.sql.trees import literal, to_sql

_FILE = "database.duckdb"


@dataclass(eq=False)
class Attached:
    name: str
    token: str
    fixed: Fixed


def attach(cursor: Connection, policy: Policy, name: str, file: Path | None = None) -> None:
    """Attach the policy's database, or a file of the store, read-only."""
    place, file = policy.place.at("engine", "url"), file or policy.database
    if file is None or not file.is_file():
        fix = f"Name a DuckDB file, relative to {policy.folder}."
        raise place.error(f"there is no file {file}", fix)
    try:
        path = to_sql(literal(str(file)))
        cursor.execute(f"ATTACH IF NOT EXISTS {path} AS {name} (TYPE duckdb, READ_ONLY)")
    except duckdb.Error as error:
        fix = "Name a DuckDB file that no other program has open for writing."
        raise place.error(f"cannot be opened: {first_line(error)}", fix) from None


def attach_fixed(
    cursor: Connection, policy: Policy, name: str, store: Store, token: str
) -> Attached:
    """Raises BlockingIOError if another program has the file open for writing."""
    file, *log = files_of(policy)
    with open(file, "rb") as stream:
        if sys.platform != "win32":  # where it could not have been opened
            import fcntl

            fcntl.lockf(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)  # as DuckDB's own readers do
        # The log is first, as closing the file after its copy frees that lock.
        names = dict.fromkeys(log, f"{_FILE}.wal") | {file: _FILE}
        fixed = fix(store, str(policy.database), token, names)
    attach(cursor, policy, name, fixed.entry.folder / _FILE)
    return Attached(name, token, fixed)


def files_of(policy: Policy) -> list[str]:
    """The file, and its log of the changes that are not yet in it."""
    file = os.path.realpath(str(policy.database))
    return [file, *filter(os.path.exists, [f"{file}.wal"])]
