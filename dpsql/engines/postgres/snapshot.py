"""One state of the data, in which each table that is read stays as the policy found it."""

from collections.abc import Mapping, Sequence
from typing import Any

from dpsql.engines.postgres.catalog import Found, shape_of
from dpsql.engines.postgres.transactions import Pool, Rejected, Transaction
from dpsql.stops import Failed

_TRIES = 3
# TRUNCATE and some kinds of ALTER leave a table that looks empty to an older snapshot. The function
# sees the catalog as it is now, and the join sees it as it was. The locks cover what views read.
_REWRITTEN = """SELECT FROM pg_locks LEFT JOIN pg_class AS c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND (c.oid IS NULL
        OR relkind IN ('r', 'm') AND relfilenode NOT IN (0, pg_relation_filenode(c.oid)))"""
# Of a table that stores its own rows, and whose system columns the role may read.
_LAYOUT = """SELECT c.oid, relfilenode, array_agg(attname ORDER BY attnum)::text
    FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid
    WHERE c.oid = to_regclass(%s) AND relkind IN ('r', 'm') AND NOT relhassubclass
        AND has_table_privilege(c.oid, 'SELECT') GROUP BY 1, 2"""
# A unique index on some of these columns, which covers all the rows that the table gives.
_UNIQUE = """SELECT FROM pg_index JOIN pg_class AS c ON c.oid = indrelid
    WHERE c.oid = to_regclass(%s) AND (relkind = 'p' OR NOT relhassubclass)
        AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
        AND ARRAY(SELECT CAST(attname AS text) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1])) <@ %s"""
_WRITERS = "hashtidextended(ctid, CAST(CAST(xmin AS text) AS bigint))"


class Snapshot:
    def __init__(self, pool: Pool, tables: Mapping[str, Found]) -> None:
        self.transaction = Transaction(pool)
        self._is_measured = False  # then it can never be exchanged for a later one
        self._tables = tables
        self._held: list[str] = []
        self._versions: dict[str, object] = {}
        self.checked: set[str] = set()  # the tables that have passed in it

    def hold(self, name: str) -> None:
        """Lock a table against ALTER, DROP and TRUNCATE until the snapshot ends.

        If one came between the snapshot and the lock, a later snapshot is taken, provided that
        nothing that has been read so far differs there.
        """
        if name in self._held:
            return
        wanted = [name]
        for _ in range(_TRIES):
            for each in wanted:
                self._lock(each)
            if not self.transaction.rows(_REWRITTEN):
                if wanted == [name] or self._is_as_read():
                    self._held.append(name)
                    return
                break
            if self._is_measured:
                break
            self.transaction.end()
            wanted = [*self._held, name]
        raise Failed(f"The source of `{name}` was rewritten as the query began. Run it again.")

    def version(self, name: str) -> object:
        """Of a public table. It differs if the rows do, but for a chance of about 2⁻⁶⁴."""
        if name not in self._versions:
            self._versions[name] = self._fingerprint(name)
        return self._versions[name]

    def read_whole(self, name: str) -> None:
        """Fail if a cell of a view does, whatever a query will ask of it."""
        if (found := self._tables[name]).is_computed:
            counts = (f"count({value.sql})" for value in found.stored.columns.values())
            self.measure(f"SELECT {', '.join(counts)} FROM {found.stored.name}")

    def is_unique(self, name: str, columns: Sequence[str]) -> bool:
        """Whether the catalog shows that no two rows have the same values in these columns."""
        return bool(self.measure(_UNIQUE, [self._tables[name].name, list(columns)]))

    def measure(self, sql: str, values: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        self._is_measured = True
        return self.transaction.rows(sql, values)

    def _lock(self, name: str) -> None:
        found = self._tables[name]
        try:
            if shape_of(self.transaction, found.probe) == found.shape:
                return
            cause = (
                "a column has another type or collation, or is now virtual, or a view or foreign "
                "table has come or gone"
            )
        except Rejected as rejected:
            cause = rejected.cause
        raise Failed(
            f"The source of `{name}` cannot be read as it was: {cause}. Put that right, or open "
            "the policy again."
        )

    def _is_as_read(self) -> bool:
        return all(self._fingerprint(name) == seen for name, seen in self._versions.items())

    def _fingerprint(self, name: str) -> object:
        """Each row's place and writer if those are known, which is quicker than its values."""
        stored = self._tables[name].stored
        layout = self.transaction.rows(_LAYOUT, [self._tables[name].name])
        values = ", ".join(value.sql for value in stored.columns.values())
        hashed = _WRITERS if layout else f"hashtextextended(CAST(ROW({values}) AS text), 0)"
        return layout, self.transaction.rows(f"SELECT count(*), sum({hashed}) FROM {stored.name}")
