"""Run translated SQL on a PostgreSQL server."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from sqlglot import exp

from dpsql.engines.postgres.catalog import Found, find, unicode_collation
from dpsql.engines.postgres.copying import copied
from dpsql.engines.postgres.dialect import Postgres
from dpsql.engines.postgres.snapshot import Snapshot
from dpsql.engines.postgres.transactions import Pool, Rejected, Transaction
from dpsql.engines.translation.engine import Run, TranslatingEngine
from dpsql.engines.translation.statement import Statement
from dpsql.engines.translation.values import Unsupported
from dpsql.engines.versions import checks
from dpsql.policy.model import Nobody, Policy, Table
from dpsql.sql.data import Data, Field
from dpsql.sql.types import fold
from dpsql.sql.views import sources_in
from dpsql.stops import Failed


class _Current(threading.local):
    snapshot: Snapshot | None = None


class PostgresEngine(TranslatingEngine):
    """Each thread's statement has a snapshot of its own, on a connection of its own."""

    most_columns = 1664

    def __init__(self, policy: Policy) -> None:
        self._pool, self._policy, self._current = Pool(policy), policy, _Current()
        self._found: dict[str, Found] = {}
        super().__init__()
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Inside another, it is that one. The server is not reached until it is needed."""
        if outer := self._current.snapshot:
            yield outer
            return
        self._current.snapshot = snapshot = Snapshot(self._pool, self._found)
        try:
            yield snapshot
        finally:
            self._current.snapshot = None
            snapshot.transaction.end()

    def refresh(self, name: str) -> object:
        """A table has no version, so it is checked anew in each statement's snapshot."""
        path = checks.path_of(self._policy, table := self._policy.tables[fold(name)])
        with self.snapshot() as snapshot:
            for each in path:
                snapshot.hold(each.name)
            for each in path:
                if each.name not in snapshot.checked:
                    self._check(snapshot, each)
                    snapshot.checked.add(each.name)
            return snapshot.version(table.name) if table.privacy_unit == Nobody() else None

    def bind(self, query: exp.Expr, *tables: Data) -> str:
        with self.snapshot():
            return super().bind(query, *tables)

    @contextmanager
    def stream(self, query: exp.Expr) -> Iterator[object]:
        with self.snapshot() as snapshot:
            statement = self._translate(query)
            pairs = zip(query.expressions, statement.columns, strict=True)
            fields = [Field(item.output_name, value.type) for item, value in pairs]
            with copied(snapshot.transaction, _sql_of(statement), fields) as rows:
                yield rows

    def close(self) -> None:
        self._pool.close()
        super().close()

    def _check(self, snapshot: Snapshot, table: Table) -> None:
        snapshot.read_whole(table.name)
        stored, types = self._found[table.name].stored.columns, self.columns[table.name]
        for key in checks.shareable_keys(self._policy, table):
            # A pinned type can make one key of two, as of '7' and '07'.
            as_stored = [n for n in types if fold(n) in key[1] and stored[n].type == types[n]]
            if snapshot.is_unique(table.name, as_stored):
                continue
            if self._count(checks.count_of(checks.shared_keys(self._policy, self.columns, key))):
                raise checks.shared_key(table, key[1])

    def _count(self, query: exp.Expr) -> int:
        with self.reading() as measure:
            return int(measure(query)[0][0])

    def _translate(self, query: exp.Expr, tables: Sequence[Data] = ()) -> Statement:
        """Its forms are safe only for the types that were found, so the tables are held first."""
        with self.snapshot() as snapshot:
            for name in sources_in(query):
                snapshot.hold(self._policy.tables[fold(name)].name)
        return super()._translate(query, tables)

    def _can_run(self, statement: Statement) -> bool:
        trials = [f"EXPLAIN {_sql_of(statement)}", *(f"SELECT {r}" for r in statement.rehearsals)]
        with self.snapshot() as snapshot:
            try:
                snapshot.transaction.tried(lambda connection: connection.execute(";".join(trials)))
            except Rejected as rejected:
                if rejected.state == "42501":
                    raise Failed(f"The role lacks a right: {rejected.cause}.") from None
                return False
        return True

    @contextmanager
    def _running(self) -> Iterator[Run]:
        with self.snapshot() as snapshot:
            yield lambda statement: snapshot.measure(_sql_of(statement))

    def _open(self) -> None:
        transaction = Transaction(self._pool, "READ COMMITTED")
        try:
            self.dialect = Postgres(unicode_collation(transaction, Postgres(None)))
            for table in self._policy.tables.values():
                pinned = partial(self._pinned_type, table)
                found = find(transaction, table, self._policy, self.dialect, pinned)
                self._found[table.name] = found
                self._add(table, found.stored)
        finally:
            transaction.end()

    def _pinned_type(self, table: Table, column: str) -> str | None:
        try:
            return (written := table.declared(column).type) and self._oracle.named(written)
        except Unsupported:  # which `_add` reports
            return None


def _sql_of(statement: Statement) -> str:
    steps = (f"{s.name} AS {'MATERIALIZED ' * s.once}({s.sql})" for s in statement.steps)
    return f"WITH {', '.join(steps)} " * bool(statement.steps) + statement.result.sql
