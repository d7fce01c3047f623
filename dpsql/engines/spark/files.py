"""Files on this machine, which have the columns and types that they have on DuckDB.

A local Spark reads Parquet from the store, where a version is fixed, and a cluster reads it where
it is. Spark's readers of text let one row's quote or length change how others are read, so it gets
a Parquet copy of what dpsql's own reader makes of such a table.
"""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import duckdb
from sqlglot import exp

from dpsql import deadline
from dpsql.engines.embedded import Connection, connect, described, fetch, session
from dpsql.engines.folders import private_folder
from dpsql.engines.sources import Access, Source, open_source, unreadable
from dpsql.engines.spark import columns
from dpsql.engines.spark.calls import Fault, Frame, Session
from dpsql.engines.spark.columns import Column
from dpsql.engines.spark.dialect import quoted
from dpsql.engines.spark.session import is_here
from dpsql.engines.spark.sources import Found, Shaping
from dpsql.engines.spark.types import WIDE
from dpsql.engines.versions.fixing import token_of
from dpsql.engines.versions.parquet import Located
from dpsql.engines.versions.store import Entry, Store
from dpsql.sql.trees import column, literal, named, select, to_sql, try_cast
from dpsql.sql.types import fold

_COPY = "rows.parquet"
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
    source: Source
    types: Mapping[str, str]  # as on DuckDB
    parts: Sequence[_Part]
    entry: Entry | None  # unless the files are read where they are
    found: dict[int, Found] = field(default_factory=dict)  # for the last session, by its id

    def is_intact(self) -> bool:
        if self.entry is None:
            files = [file for part in self.parts for file in part.files]
            return all(map(os.path.exists, files)) and token_of(sorted(files)) == self.source.token
        parquet = self.source.parquet
        return not (parquet and parquet.fixed) or parquet.fixed.is_intact()


class Files:
    is_named = False

    def __init__(self, shaping: Shaping, store: Store) -> None:
        self._table, self._policy, self._shaping = shaping.table, shaping.policy, shaping
        self._opening, self._store = threading.Lock(), store
        self._state = self._open({}, fixing=False)
        self._first_types = dict(self._state.types)

    def update(self, spark: Session) -> None:
        """Open the version that the next statement is to read."""
        fixing = is_here(spark)
        with self._opening:
            source = self._state.source
            if token_of(source.files()) != source.token or (fixing and not self._state.entry):
                self._state = self._open(self._first_types, fixing=fixing)

    def find(self, spark: Session) -> Found:
        state = self._state
        if (found := state.found.get(id(spark))) is None:
            parts = [(part.read(spark), part.columns) for part in state.parts]
            size = sum(os.path.getsize(file) for part in state.parts for file in part.files)
            frame, types = self._shaping.shaped(parts, state.types)
            version = state.entry.identity if state.entry else state.source.token
            found = Found(frame, types, state.source.token, size <= _SMALL_BYTES, version)
            state.found = {id(spark): found}
        return replace(found, is_intact=state.is_intact)  # which holds the state's files too

    def _open(self, before: dict[str, str], *, fixing: bool) -> _State:
        table, limit = self._table, self._policy.memory_limit
        memory = {"memory_limit": f"{int(_MEMORY_SHARE * limit)}B"} if limit else {}
        spill, remove_spill = private_folder(self)
        try:
            with (
                deadline.set_aside(),  # an interrupt could be taken for a wrong guess
                connect(temp_directory=spill, **memory) as database,
                session(database) as cursor,
            ):
                access = Access(self._store, fixing)
                source = open_source(cursor, table, self._policy, before, access)
                types = described(cursor, source.query)
                if located := source.parquet:
                    entry = located.fixed.entry if fixing and located.fixed else None
                    return _State(source, types, _parts(located, is_fixed=fixing), entry)
                fill, form = partial(_copy, cursor, source.query, types), f"spark {table} {types}"
                entry = self._store.entry(table.source, source.token, form, fill)
                copy = str(entry.folder / _COPY)
                return _State(source, types, [_Part([copy], None, columns.of_parquet(copy))], entry)
        except (duckdb.Error, OSError, ValueError):
            pass
        finally:
            remove_spill()
        raise unreadable(table)


def _parts(located: Located, *, is_fixed: bool) -> list[_Part]:
    """Folders such as year=2025 give columns to the files below them."""
    folders = dict(located.folders)
    if is_fixed:
        folders = {located.paths[file]: [f for f in folders[file] if "=" in f] for file in folders}
    alike: dict[tuple[str | None, tuple[Column, ...]], list[str]] = {}
    for file, above in folders.items():
        base, given = _from_folders(file, above)
        stored = (each for each in columns.of_parquet(file) if fold(each.name) not in given)
        alike.setdefault((base, (*stored, *given.values())), []).append(file)
    return [_Part(group, *key) for key, group in alike.items()]


def _from_folders(file: str, folders: Sequence[str]) -> tuple[str | None, dict[str, Column]]:
    """Spark reads the last folders, if it decodes them rightly. The others become constants."""
    start = len(folders)
    while start and _PLAIN_FOLDER.fullmatch(folders[start - 1]):
        start -= 1
    given: dict[str, Column] = {}
    for place, folder in enumerate(folders):
        if folder.count("=") == 1:
            name, value = map(unquote, folder.split("="))
            given.setdefault(fold(name), columns.of_folder(name, value if place < start else None))
    return str(Path(file).parents[len(folders) - start]) if start < len(folders) else None, given


def _copy(cursor: Connection, rows: exp.Select, types: Mapping[str, str], folder: Path) -> None:
    items = (
        named(try_cast(column(name), _NOT_IN_PARQUET.get(type_, type_)), name, quoted=True)
        for name, type_ in types.items()
    )
    path, query = str(folder / _COPY), select(items, rows.subquery())
    fetch(cursor, f"COPY ({to_sql(query)}) TO {to_sql(literal(path))} (FORMAT parquet)")
