"""Read-only transactions, each on a connection of its own, that stop at the deadline.

The server's messages quote values, so none is passed on, not even as an exception's context. Its
notices are dropped, as psycopg has no handler for them.
"""

import socket
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from dpsql import deadline
from dpsql.engines.postgres.connecting import Connection, connect, parameters
from dpsql.engines.postgres.settings import settings
from dpsql.policy.model import Policy
from dpsql.stops import Failed, OutOfMemory, Stop

_Result = TypeVar("_Result")

_MOST_IDLE = 4
_PATIENCE = 3.0  # seconds for a cancel to work, after which the connection is cut
# The classes of SQLSTATE that tell of the server's state, and not of the statement.
_CIRCUMSTANCES = ("25", "40", "53", "55P03", "57", "58", "72")
_MEMORY = ("53200", "54000")  # the second is for a text or a list of over 1 GB
_FAILURES = {
    ("53100", "53400"): "PostgreSQL ran out of disk space, or passed its temp_file_limit.",
    ("40", "72"): "PostgreSQL ended the query, which conflicted with replication or other work.",
    ("55P03",): "PostgreSQL waited for a locked table for longer than its lock_timeout.",
    ("57014",): "PostgreSQL cancelled the query, at its statement_timeout or on request.",
}
_LOST = "The connection to PostgreSQL was lost. The next query will connect again."
_WITHHELD = (
    "PostgreSQL failed while it read the data: a view or a foreign table may have failed. Its "
    "message is withheld, as it could quote a row, but the server's log has it."
)


class Rejected(Exception):
    """The server found fault with a statement that reads no row."""

    def __init__(self, state: str, message: str) -> None:
        super().__init__(state)
        self.state = state
        # Of a name or a right. Others could quote a value from the planner's statistics.
        tells_no_value = state in ("3F000", "42501", "42703", "42P01", "55000")
        self.cause = message if tells_no_value else f"the server gave SQLSTATE {state}"


class Pool:
    """The connections that are in no transaction. Threads can share it."""

    def __init__(self, policy: Policy) -> None:
        self.settings, self._options = settings(policy), parameters(policy)
        self._idle: list[Connection] = []
        self._lock = threading.Lock()
        self._closing = weakref.finalize(self, _close_all, self._idle)

    def idle(self) -> Connection | None:
        with self._lock:
            return self._idle.pop() if self._idle else None

    def new(self) -> Connection:
        if not self._closing.alive:
            raise Failed("The connection is closed.")
        return connect(self._options)

    def give_back(self, connection: Connection) -> None:
        with self._lock:
            if self._closing.alive and len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    def close(self) -> None:
        with self._lock:
            self._closing()


class Transaction:
    """It begins with its first statement. After a failure, each later one fails too."""

    def __init__(self, pool: Pool, isolation: str = "REPEATABLE READ") -> None:
        self._pool, self._isolation = pool, isolation
        self._connection: Connection | None = None
        self._cancelled_at: float | None = None

    def rows(self, sql: str, values: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        return self.run(lambda connection: connection.execute(sql, values).fetchall())

    def run(self, work: Callable[[Connection], _Result]) -> _Result:
        return self._guarded(self._begun(), work)

    def tried(self, work: Callable[[Connection], _Result]) -> _Result:
        """Work that reads no row. If it is `Rejected`, the transaction goes on."""
        self.run(lambda connection: connection.execute("SAVEPOINT trial"))
        try:
            return self._guarded(self._begun(), work, is_trial=True)
        except Rejected:
            self.run(lambda connection: connection.execute("ROLLBACK TO trial"))
            raise

    def end(self) -> None:
        """Release its locks. A statement after this begins another transaction."""
        connection, self._connection = self._connection, None
        if connection is None:
            return
        is_clean = False
        try:
            if connection.info.transaction_status == TransactionStatus.INTRANS:
                with suppress(Stop):
                    self._guarded(connection, lambda connection: connection.execute("ROLLBACK"))
                    is_clean = self._cancelled_at is None  # or it could yet hit the next query
        finally:
            (self._pool.give_back if is_clean else psycopg.Connection.close)(connection)

    def _begun(self) -> Connection:
        begin = f"BEGIN ISOLATION LEVEL {self._isolation} READ ONLY; {self._pool.settings}"
        while self._connection is None:
            idle = self._pool.idle()
            self._connection = idle or self._pool.new()
            try:
                self._guarded(self._connection, lambda connection: connection.execute(begin))
            except Failed:
                if not idle:
                    raise
                self.end()  # the server has dropped it since it was last used
        return self._connection

    def _guarded(
        self, connection: Connection, work: Callable[[Connection], _Result], is_trial: bool = False
    ) -> _Result:
        with deadline.interrupted_by(lambda: self._cancel(connection)):  # psycopg heeds Ctrl-C
            try:
                return work(connection)
            except psycopg.Error as error:
                told = Failed(_LOST) if connection.closed else _told(error, is_trial)
            raise told

    def _cancel(self, connection: Connection) -> None:
        self._cancelled_at = self._cancelled_at or time.monotonic()
        with suppress(psycopg.Error, OSError):
            if time.monotonic() < self._cancelled_at + _PATIENCE:
                connection.cancel_safe(timeout=_PATIENCE)
                return
            with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as line:
                line.shutdown(socket.SHUT_RDWR)


def _told(error: psycopg.Error, is_trial: bool) -> Exception:
    state = error.sqlstate or ""
    if is_trial and state and not state.startswith(_CIRCUMSTANCES):
        return Rejected(state, error.diag.message_primary or "")
    if state in _MEMORY:
        return OutOfMemory()
    return Failed(next((text for s, text in _FAILURES.items() if state.startswith(s)), _WITHHELD))


def _close_all(connections: list[Connection]) -> None:
    while connections:
        connections.pop().close()
