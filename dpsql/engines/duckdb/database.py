"""The owner's DuckDB file, and its versions."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import duckdb

from dpsql.engines.embedded import Connection, connect, first_line
from dpsql.engines.versions.fixing import Fixed, fix
from dpsql.engines.versions.locks import is_written_here
from dpsql.engines.versions.store import Store
from dpsql.policy.model import Policy
from dpsql.sql.trees import literal, to_sql

_FILE = "database.duckdb"


@dataclass(eq=False)
class Attached:
    name: str
    token: str
    fixed: Fixed
    original: ExitStack  # holds a linked file, until it is closed after the link is detached


def attach(cursor: Connection, policy: Policy, name: str, file: Path | None = None) -> None:
    """Attach the policy's database, or a file of the store, read-only."""
    place, file = policy.place.at("engine", "url"), file or policy.database
    if file is None or not file.is_file():
        fix = f"Name a DuckDB file, relative to {policy.folder}."
        raise place.error(f"there is no file {file}", fix)
    try:
        _attach(cursor, str(file), name)
    except (duckdb.Error, BlockingIOError) as error:
        fix = "Name a DuckDB file that no other connection or program has open for writing."
        raise place.error(f"cannot be opened: {first_line(error)}", fix) from None


def attach_fixed(
    cursor: Connection, policy: Policy, name: str, store: Store, token: str
) -> Attached:
    """Raises BlockingIOError if the file is open for writing, in this process or another.

    DuckDB itself holds the original meanwhile, as no lock keeps out a writer in this process.
    """
    file, *log = files_of(policy)
    with ExitStack() as held:
        _attach(held.enter_context(connect(temp_directory="")), file, name)
        # The log is first, as closing the file after its copy frees the lock.
        names = dict.fromkeys(log, f"{_FILE}.wal") | {file: _FILE}
        fixed = fix(store, str(policy.database), token, names)
        attach(cursor, policy, name, fixed.entry.folder / _FILE)
        return Attached(name, token, fixed, held.pop_all() if fixed.links else ExitStack())


def _attach(cursor: Connection, file: str, name: str) -> None:
    if is_written_here(file):
        raise BlockingIOError(f"this program has {file} open for writing")
    try:
        path = to_sql(literal(file))
        cursor.execute(f"ATTACH IF NOT EXISTS {path} AS {name} (TYPE duckdb, READ_ONLY)")
    except duckdb.IOException as error:
        if "Could not set lock" in str(error):
            raise BlockingIOError(first_line(error)) from None
        raise


def files_of(policy: Policy) -> list[str]:
    """The file, and its log of the changes that are not yet in it."""
    file = os.path.realpath(str(policy.database))
    return [file, *filter(os.path.exists, [f"{file}.wal"])]
