"""Run SQL as it is, on an embedded DuckDB."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import duckdb
from sqlglot import exp

from dpsql import deadline
from dpsql.engines import Reading, cannot_run
from dpsql.engines.duckdb.lookups import drop_needless_distinct, uniqueness
from dpsql.engines.duckdb.steps import SharedSteps
from dpsql.engines.embedded import Connection, connect, described, first_line, session
from dpsql.engines.folders import private_folder
from dpsql.engines.frames.store import store_frames
from dpsql.engines.sources import DATABASE, Source, open_source, unreadable
from dpsql.errors import OperationalError, PolicyError
from dpsql.policy.model import Policy, Table
from dpsql.sql.data import SOURCES, Data
from dpsql.sql.trees import copied, literal, select, to_sql
from dpsql.sql.types import fold
from dpsql.sql.views import source_table
from dpsql.stops import OutOfMemory

_COUNTED_MEMORY = 0.75  # of a limit; the rest is for Python, and what DuckDB does not count
_SPARE_FRAMES = 100  # of Python's stack, for the steps that a round puts around a query
_CANNOT_BIND = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ParserException,
    duckdb.NotImplementedException,
)


class DuckDBEngine:
    """Shows each table of the policy as a view `source.NAME`, and runs queries on those.

    DuckDB's messages quote values, so none is passed on, not even as an exception's context.
    """

    keeps_steps, translates = True, False

    def __init__(self, policy: Policy, frames: Mapping[str, object] | None = None) -> None:
        spill, self._remove_spill = private_folder(self)
        most = int(_COUNTED_MEMORY * (policy.memory_limit or 0))
        limit = {"memory_limit": f"{most}B"} if most else {}
        self._database = connect(temp_directory=spill, **limit)
        # Parquet statistics leave NaN out. Trusting them would let one person's value decide
        # whether a filter sees the NaNs of the others in the same row group.
        self._database.execute("SET GLOBAL parquet_can_have_nan = true")
        self._database.execute(f"CREATE SCHEMA {SOURCES}")
        self._policy = policy
        self._opened: dict[str, tuple[Source, object]] = {}  # with the version of its files
        self._keys: dict[tuple[str, tuple[str, ...]], tuple[object, bool] | None]
        self._keys = dict.fromkeys(policy.referenced)  # a version, and whether it is unique there
        self._reopening = {table.name: threading.Lock() for table in policy.tables.values()}
        try:
            with session(self._database) as cursor:
                _attach(cursor, policy)
                store_frames(cursor, policy, frames or {})
                # The type of each column of each table.
                self.columns = {t.name: self._open(cursor, t, {}) for t in policy.tables.values()}
        except BaseException:
            self.close()
            raise

    def snapshot(self) -> AbstractContextManager[object]:
        return nullcontext()

    def refresh(self, name: str) -> object:
        """Open a table again if its files have changed, and return their version."""
        errors = suppress(duckdb.Error, OSError, PolicyError)  # which could name a row's line
        # An interrupt could be taken for a wrong guess of how a file is written.
        with self._reopening[name], errors, deadline.within(math.inf):
            source, version = self._opened[name]
            if source.version() == version:
                return version
            table, columns = self._policy.tables[fold(name)], self.columns[name]
            with session(self._database) as cursor:
                if self._open(cursor, table, columns) == columns:
                    return self._opened[name][1]
            self._opened[name] = (source, None)
        raise OperationalError(
            f"The source of `{name}` has changed, and cannot be read as it was. Nothing was "
            "charged. Open the policy again."
        )

    def bind(self, query: exp.Expr, *tables: Data) -> None:
        """Check a query against the tables' columns, without reading a row."""
        try:
            with session(self._database, *tables, brief=True) as cursor:
                cursor.sql(_printed_below(_SPARE_FRAMES, query))
            return
        except _CANNOT_BIND:
            pass
        except (duckdb.Error, UnicodeError):  # a damaged file is told of only after the charge
            return
        raise cannot_run("DuckDB")

    @contextmanager
    def reading(self) -> Iterator[Reading]:
        """A function that gives exact results, which only the curator may hold.

        The steps that its queries share are computed once, and dropped when the block ends.
        """
        with session(self._database) as cursor:
            yield partial(self._measure, SharedSteps(cursor))

    @contextmanager
    def stream(self, query: exp.Expr) -> Iterator[object]:
        """The rows of a query on public tables, as an Arrow stream."""
        with session(self._database) as cursor:
            yield cursor.sql(to_sql(query)).__arrow_c_stream__()

    @contextmanager
    def for_owner(self) -> Iterator[Connection]:
        """A cursor that withholds neither rows nor DuckDB's messages. No analyst may reach it."""
        with session(self._database) as cursor:
            yield cursor

    def close(self) -> None:
        self._database.close()
        self._remove_spill()

    def _measure(self, steps: SharedSteps, query: exp.Expr, *tables: Data) -> list[tuple[Any, ...]]:
        trusted: dict[str, object] = {}  # the versions of the files whose keys were unique
        try:
            drop_needless_distinct(quick := copied(query), partial(self._is_unique, steps, trusted))
            rows = steps.rows(quick, tables)
            still = all(self._opened[name][0].version() == seen for name, seen in trusted.items())
            return rows if still else steps.rows(copied(query), tables)
        except (duckdb.Error, UnicodeError, OSError) as error:
            out_of_memory = isinstance(error, duckdb.OutOfMemoryException)
        deadline.check()
        if out_of_memory:
            raise OutOfMemory
        raise OperationalError(
            "The engine failed while it read the data: a file may be damaged, or the disk full. "
            "Its message is withheld, as it could quote a row. The query stays charged."
        )

    def _is_unique(
        self, steps: SharedSteps, trusted: dict[str, object], table: str, name: str
    ) -> bool:
        """Asked once for each version of a table's files, of keys that others refer to."""
        if (key := (fold(table), (fold(name),))) not in self._keys:
            return False
        source, version = self._opened[table]
        if not version or source.version() != version:  # a database's view can change unseen
            return False
        if (found := self._keys[key]) is None or found[0] != version:
            ((unique,),) = steps.rows(uniqueness(table, name), ())
            found = self._keys[key] = (version, unique)
        if found[1]:
            trusted.setdefault(table, version)
        return found[1]

    def _open(self, cursor: Connection, table: Table, before: dict[str, str]) -> dict[str, str]:
        try:
            source = open_source(cursor, table, self._policy, before)
            view = source_table(table.name)
            create = exp.Create(this=view, kind="VIEW", replace=True, expression=source.query)
            cursor.execute(to_sql(create))
            types = described(cursor, select([exp.Star()], view))
            self._opened[table.name] = (source, source.version())
            return types
        except (duckdb.Error, OSError, UnicodeError):
            pass
        raise unreadable(table)


def _printed_below(frames: int, query: exp.Expr) -> str:
    """So that a query too deep to be printed in a round is found while that is still free."""
    return _printed_below(frames - 1, query) if frames else to_sql(query)


def _attach(cursor: Connection, policy: Policy) -> None:
    if policy.database is None:
        return
    place = policy.place.at("engine", "url")
    if not policy.database.is_file():
        fix = f"Name a DuckDB file, relative to {policy.folder}."
        raise place.error(f"there is no file {policy.database}", fix)
    try:
        path = to_sql(literal(str(policy.database)))
        cursor.execute(f"ATTACH {path} AS {DATABASE} (TYPE duckdb, READ_ONLY)")
    except duckdb.Error as error:
        fix = "Name a DuckDB file that no other program has open for writing."
        raise place.error(f"cannot be opened: {first_line(error)}", fix) from None
