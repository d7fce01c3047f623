"""PEP 249: connections and cursors. There are no transactions, since nothing is written."""

import datetime as dt
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from dpsql import errors
from dpsql.answer import Answer, Interval, Row
from dpsql.errors import InterfaceError, NotSupportedError, ProgrammingError
from dpsql.privacy.accounting import Budget, Cost
from dpsql.session.parameters import plain
from dpsql.sql.types import MOMENTS, NUMBERS, Kind, kind

if TYPE_CHECKING:
    from dpsql.session.session import Session
    from dpsql.sql.data import Field

apilevel = "2.0"
threadsafety = 2  # threads may share a connection, but not a cursor
paramstyle = "qmark"

Description = tuple[str, str, None, None, int | None, int | None, None]


class _TypeObject:
    """Equals the type code, DuckDB's name for the type, of each column of its kinds."""

    def __init__(self, *kinds: Kind) -> None:
        self._kinds = kinds

    def __eq__(self, other: object) -> bool:
        return kind(other) in self._kinds if isinstance(other, str) else other is self

    def __hash__(self) -> int:
        return hash(self._kinds)


STRING = _TypeObject(Kind.TEXT, Kind.ENUM)
BINARY = _TypeObject(Kind.BLOB)
NUMBER = _TypeObject(*NUMBERS, Kind.BOOLEAN)
DATETIME = _TypeObject(*MOMENTS, Kind.TIME, Kind.INTERVAL)
ROWID = _TypeObject()

Date = dt.date
Time = dt.time
Timestamp = dt.datetime
Binary = bytes


def DateFromTicks(ticks: float) -> dt.date:
    return TimestampFromTicks(ticks).date()


def TimeFromTicks(ticks: float) -> dt.time:
    return TimestampFromTicks(ticks).time()


def TimestampFromTicks(ticks: float) -> dt.datetime:
    return dt.datetime.fromtimestamp(ticks)


def connect(
    policy: str | os.PathLike[str] = "dpsql.toml",
    *,
    epsilon: float | None = None,
    delta: float | None = None,
    tables: Mapping[str, object] | None = None,
    spark: object = None,
    token: str | None = None,
) -> "Connection":
    """Open a policy, or a server by its address. `epsilon` and `delta` replace its default cost.

    `tables` has a pandas, Polars or Arrow frame for each table that has no `source`. They are
    copied, so later changes to them are not seen. `spark` is a SparkSession to run on. `token`
    is for a server, and is DPSQL_TOKEN by default.
    """
    from dpsql.session.opening import open_session  # brings in sqlglot

    if not isinstance(policy, str | os.PathLike):
        raise InterfaceError(f"connect takes the path of a policy, not a {type(policy).__name__}.")
    return Connection(open_session(policy, epsilon, delta, tables=tables, spark=spark, token=token))


class Connection:
    """Made by `connect`."""

    Warning = errors.Warning
    Error = errors.Error
    InterfaceError = errors.InterfaceError
    DatabaseError = errors.DatabaseError
    DataError = errors.DataError
    OperationalError = errors.OperationalError
    IntegrityError = errors.IntegrityError
    InternalError = errors.InternalError
    ProgrammingError = errors.ProgrammingError
    NotSupportedError = errors.NotSupportedError

    def __init__(self, session: "Session") -> None:
        self._session: Session | None = session

    def cursor(self) -> "Cursor":
        self._open()
        return Cursor(self)

    def budget(self) -> Budget:
        """The total, spent and remaining ε and δ, over every user of the ledger.

        On a server they are the analyst's own.
        """
        return self._open().records.budget()

    def schema(self) -> list[dict[str, str]]:
        """Each column's `table`, `column` and `type`, and what the policy has `declared`. Free."""
        return self._open().catalog.columns()

    def cancel(self) -> None:
        """Stop the statements that other threads are running on this connection.

        Each raises an OperationalError, which says whether it stays charged, unless it ends first.
        """
        self._open().cancel()

    def commit(self) -> None:
        self._open()

    def rollback(self) -> None:
        """Does nothing: a charge is never undone."""
        self._open()

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> "Session":
        if self._session is None:
            raise InterfaceError("The connection is closed.")
        return self._session


class Cursor:
    """Made by `Connection.cursor`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._answer: Answer | None = None
        self._fetched = 0
        self._closed = False

    @property
    def description(self) -> list[Description] | None:
        if not self._answer or not self._answer.columns:
            return None
        return [(c.name, c.type, None, None, *_digits(c.type), None) for c in self._answer.columns]

    @property
    def rowcount(self) -> int:
        return len(self._answer.rows) if self._answer and self._answer.columns else -1

    @property
    def intervals(self) -> list[tuple[Interval | None, ...]]:
        """For each cell of each row, fetched or not: (low, high) at 95%, or None."""
        return self._answer.intervals if self._answer else []

    @property
    def cost(self) -> Cost:
        """What the last statement that was answered was charged."""
        return self._answer.cost if self._answer else Cost(0.0)

    @property
    def notes(self) -> list[str]:
        """What the analyst should know to read the answer."""
        return self._answer.notes if self._answer else []

    def execute(
        self,
        operation: str,
        parameters: Sequence[object] | None = None,
        *,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> Self:
        """Run one statement. `epsilon` and `delta` are what this one may spend."""
        session = self._open()
        self._answer, self._fetched = None, 0
        if not isinstance(operation, str):
            raise ProgrammingError(f"A statement is a str, not a {type(operation).__name__}.")
        self._answer = session.execute(operation, plain(parameters), epsilon, delta)
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Sequence[object]]) -> None:
        self._open()
        raise NotSupportedError(
            "executemany would pay for answers and throw them away. Call execute for each."
        )

    def fetchone(self) -> Row | None:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        rows, size = self._answered().rows, self.arraysize if size is None else size
        if size < 0:
            raise ProgrammingError(f"Cannot fetch {size} rows.")
        batch = rows[self._fetched : self._fetched + size]
        self._fetched += len(batch)
        return batch

    def fetchall(self) -> list[Row]:
        return self.fetchmany(len(self._answered().rows))

    def df(self) -> Any:
        """The remaining rows as a pandas DataFrame, with the types that DuckDB would give."""
        from dpsql.engines.frames.export import to_pandas

        return self._fetch_as(to_pandas)

    def arrow(self) -> Any:
        """The remaining rows as a pyarrow.Table, with the types that DuckDB would give."""
        from dpsql.engines.frames.export import to_arrow

        return self._fetch_as(to_arrow)

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        self._closed = True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> "Session":
        if self._closed:
            raise InterfaceError("The cursor is closed.")
        return self.connection._open()

    def _fetch_as(self, make: Callable[[list["Field"], list[Row]], object]) -> object:
        """The rows were paid for, so they are still there to fetch if this fails."""
        answer = self._answered()
        frame = make(answer.columns, answer.rows[self._fetched :])
        self._fetched = len(answer.rows)
        return frame

    def _answered(self) -> Answer:
        self._open()
        if not self._answer or not self._answer.columns:
            raise ProgrammingError("There is nothing to fetch: execute a query first.")
        return self._answer


def _digits(type_: str) -> tuple[int | None, int | None]:
    if kind(type_) is not Kind.DECIMAL:
        return None, None
    precision, scale = type_.removeprefix("DECIMAL(").removesuffix(")").split(",")
    return int(precision), int(scale)
