"""Files on this machine, which have the columns and types that they have on DuckDB.

Spark reads Parquet where it is. Its readers of text let one row's quote or length change how others
are read, so dpsql's own reader makes a private copy of such a table as Parquet.
"""

import math
import os
import re
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

import duckdb
from sqlglot import exp

from dpsql import deadline
from dpsql.engines.embedded import Connection, connect, described, fetch, session
from dpsql.engines.folders import private_folder
from dpsql.engines.sources import is_parquet, open_source, unreadable
from dpsql.engines.spark import columns
from dpsql.engines.spark.calls import Fault, Frame, Session
from dpsql.engines.spark.columns import Column
from dpsql.engines.spark.dialect import quoted
from dpsql.engines.spark.session import is_here
from dpsql.engines.spark.sources import Found, Shaping
from dpsql.engines.spark.types import WIDE
from dpsql.sql.trees import column, literal, named, select, to_sql, try_cast
from dpsql.sql.types import fold

_SMALL_BYTES = 32 * 2**20  # of a public table that is broadcast
_MEMORY_SHARE = 0.25  # of a limit, for the DuckDB that makes a copy
_PLAIN_FOLDER = re.compile(r"\w+=([^%=]|%[0-7][0-9A-Fa-f])+")
_NOT_IN_PARQUET = {"HUGEINT": WIDE, "UHUGEINT": WIDE}  # it would round them to doubles


@dataclass(frozen=True)
class _Part:
    """Files that have the same columns."""

    files: Sequence[str]
    base: str | None  # the folder above those that give columns
    columns: Sequence[Column]

    def read(self, spark: Session) -> Frame:
        schema = ", ".join(f"{quoted(c.name)} {c.read_as}" for c in self.columns if c.read_as)
        options = {"__globPaths__": "false", "ignoredPathSegmentRegex": "^$"}
        options |= {"basePath": f"file:{self.base}"} if self.base else {}
        reader = spark.read.schema(schema).options(**options)
        frame = reader.parquet(*(f"file:{file}" for file in self.files))
        if len(frame.inputFiles()) != len(self.files):
            raise Fault("FILE_NAME_IGNORED")
        if not is_here(spark):
            frame.isEmpty()  # fails while that is free if the executors do not have the files
        return frame


@dataclass
class _State:
    version: object
    types: Mapping[str, str]  # as on DuckDB
    parts: Sequence[_Part] = ()
    found: dict[int, Found] = field(default_factory=dict)  # for the last session, by its id


class Files:
    is_named = False

    def __init__(self, shaping: Shaping) -> None:
        self._table, self._policy, self._shaping = shaping.table, shaping.policy, shaping
        self._opening = threading.Lock()
        self._removals: list[Callable[[], object]] = []  # of copies, which also go when unused
        self._open({})

    def find(self, spark: Session) -> Found:
        with self._opening:
            if self._source.version() != self._state.version:
                self._open(dict(self._state.types))
            state = self._state
        if (found := state.found.get(id(spark))) is None:
            parts = [(part.read(spark), part.columns) for part in state.parts]
            size = sum(os.path.getsize(file) for part in state.parts for file in part.files)
            frame, types = self._shaping.shaped(parts, state.types)
            found = Found(frame, types, state.version, size <= _SMALL_BYTES)
            state.found = {id(spark): found}
        return replace(found, holds=state)

    def close(self) -> None:
        for remove in self._removals:
            remove()

    def _open(self, before: dict[str, str]) -> None:
        table, limit = self._table, self._policy.memory_limit
        memory = {"memory_limit": f"{int(_MEMORY_SHARE * limit)}B"} if limit else {}
        try:
            with (
                deadline.within(math.inf),  # an interrupt could be taken for a wrong guess
                tempfile.TemporaryDirectory(prefix="dpsql-") as spill,
                connect(temp_directory=spill, **memory) as database,
                session(database) as cursor,
            ):
                source = open_source(cursor, table, self._policy, before)
                types = described(cursor, source.query)
                state, files = _State(source.version(), types), source.files()
                if is_parquet(files[0], table):
                    state.parts = _parts(files)
                else:
                    folder, remove = private_folder(state)
                    self._removals.append(remove)
                    copy = _copy(cursor, source.query, types, folder)
                    state.parts = [_Part([copy], None, columns.of_parquet(copy))]
            self._source, self._state = source, state
            return
        except (duckdb.Error, OSError, ValueError):
            pass
        raise unreadable(table)


def _parts(files: Sequence[str]) -> list[_Part]:
    """Folders such as year=2025 give columns if all files have the same ones."""
    keys = {frozenset(f.partition("=")[0] for f in _folders(file) if "=" in f) for file in files}
    alike: dict[tuple[str | None, tuple[Column, ...]], list[str]] = {}
    for file in files:
        base, given = _from_folders(_folders(file)) if len(keys) == 1 else (None, {})
        stored = (each for each in columns.of_parquet(file) if fold(each.name) not in given)
        alike.setdefault((base, (*stored, *given.values())), []).append(file)
    return [_Part(group, *key) for key, group in alike.items()]


def _folders(file: str) -> tuple[str, ...]:
    return Path(file).parent.parts


def _from_folders(folders: Sequence[str]) -> tuple[str | None, dict[str, Column]]:
    """Spark reads the last folders, if it decodes them rightly. The others become constants."""
    start = len(folders)
    while _PLAIN_FOLDER.fullmatch(folders[start - 1]):
        start -= 1
    given: dict[str, Column] = {}
    for place, folder in enumerate(folders):
        if folder.count("=") == 1:
            name, value = map(unquote, folder.split("="))
            given.setdefault(fold(name), columns.of_folder(name, value if place < start else None))
    return str(Path(*folders[:start])) if start < len(folders) else None, given


def _copy(cursor: Connection, rows: exp.Select, types: Mapping[str, str], folder: str) -> str:
    items = (
        named(try_cast(column(name), _NOT_IN_PARQUET.get(type_, type_)), name, quoted=True)
        for name, type_ in types.items()
    )
    path, query = os.path.join(folder, "rows.parquet"), select(items, rows.subquery())
    fetch(cursor, f"COPY ({to_sql(query)}) TO {to_sql(literal(path))} (FORMAT parquet)")
    return path
