"""Find a policy's tables and their columns. No row is read."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from dpsql.engines.postgres.columns import Column, NoId, value_of
from dpsql.engines.postgres.connecting import Connection
from dpsql.engines.postgres.settings import SEARCH_PATH
from dpsql.engines.postgres.transactions import Rejected, Transaction
from dpsql.engines.translation.dialect import Dialect
from dpsql.engines.translation.statement import Stored
from dpsql.engines.translation.values import Value
from dpsql.errors import PolicyError, did_you_mean
from dpsql.policy.model import Nobody, Policy, Table
from dpsql.sql.types import fold

_TABLES = """SELECT format('%%I.%%I', nspname, relname), relname
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND """
_READABLE = """nspname NOT IN ('pg_catalog', 'information_schema')
    AND has_any_column_privilege(c.oid, %s)"""
_COLUMNS = """
    WITH RECURSIVE under(attnum, type, modifier) AS (
        SELECT attnum, atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT attnum, typbasetype, typtypmod
        FROM under JOIN pg_type ON oid = type AND typtype = 'd')
    SELECT attname, format_type(atttypid, atttypmod),
        CASE WHEN typtype = 'e' THEN 'anyenum'
            WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname ELSE '' END,
        CASE WHEN type = 'money'::regtype THEN scale(0::money::numeric) ELSE modifier END,
        type <> atttypid, coalesce(collprovider <> 'd', false), coalesce(collisdeterministic, true),
        has_column_privilege(attrelid, attnum, 'SELECT'), attgenerated = 'v'
    FROM under JOIN pg_attribute USING (attnum)
        JOIN pg_type AS t ON t.oid = type AND typtype <> 'd'
        LEFT JOIN pg_collation AS c ON c.oid = attcollation
    WHERE attrelid = to_regclass(%s) ORDER BY attnum"""
# The virtual columns that a view reads, through any other views. It may read whole rows.
_VIRTUAL_BELOW = """
    WITH RECURSIVE below(relation, attnum) AS (
        SELECT CAST(to_regclass({name}) AS oid), -1
        UNION SELECT refobjid,
            CASE WHEN strpos(CAST(ev_action AS text), ':varattno 0 ') = 0 THEN refobjsubid END
        FROM below JOIN pg_class AS c ON c.oid = relation AND relkind = 'v'
            JOIN pg_rewrite AS r ON ev_class = relation AND ev_type = '1'
            JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
                AND refclassid = 'pg_class'::regclass)
    SELECT attname FROM below JOIN pg_attribute AS a ON attrelid = relation
    WHERE attgenerated = 'v' AND coalesce(below.attnum, a.attnum) = a.attnum ORDER BY 1"""
_VIRTUAL = """SELECT attname FROM pg_attribute
    WHERE attrelid = to_regclass({name}) AND attname = ANY({columns}) AND attgenerated = 'v'
    ORDER BY 1"""
# A view or a foreign table, be it the source itself or a partition or child at any depth.
_COMPUTED = """
    WITH RECURSIVE family(relation) AS (
        SELECT CAST(to_regclass({name}) AS oid)
        UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = relation)
    SELECT FROM family JOIN pg_class AS c ON c.oid = relation WHERE relkind IN ('v', 'f')"""
# Each maps one letter to one, as DuckDB does. ICU's do not.
_UNICODE = ("pg_c_utf8", "C.utf8", "C.UTF-8", "en_US.utf8", "en_US.UTF-8", "en_US")
_RIGHTS = (
    "The role needs USAGE on the schema and SELECT on the table. If row-level security would hide "
    "rows from it, name a view of the rows that are meant."
)

Shape = tuple[tuple[int, int, bytes | None], ...]  # each cell's type, modifier and value


@dataclass(frozen=True)
class Found:
    name: str
    stored: Stored
    is_computed: bool  # it is or has a view or a foreign table, which a row can make fail
    probe: str  # a query that locks the table, and gives the `shape` of the columns that are read
    shape: Shape


def find(
    transaction: Transaction,
    table: Table,
    policy: Policy,
    dialect: Dialect,
    pinned: Callable[[str], str | None],
) -> Found:
    """Under READ COMMITTED, so that the catalog is read as it is once the table is locked."""
    ids = policy.ids(table)
    try:
        name = _qualified(transaction, table)
        transaction.tried(lambda connection: connection.execute(f"SELECT FROM {name} LIMIT 0"))
        columns = [Column(*row) for row in transaction.rows(_COLUMNS, [name, name])]
        read = [c for c in columns if fold(c.name) in ids or not table.declared(c.name).hidden]
        if denied := [column.name for column in read if not column.is_granted]:
            problem = f"the role may not SELECT `{'`, `'.join(denied)}` of {name}"
            fix = "Grant that, or declare hidden = true for each that is no id."
            raise table.place.at("source").error(problem, fix)
        fallible = _fallible(transaction, table, name, read, ids, dialect)
        probe = _probe(name, read, dialect)
        shape = shape_of(transaction, probe)
    except Rejected as rejected:
        problem = f"`{table.source}` cannot be read: {rejected.cause}"
        fix = _RIGHTS if rejected.state == "42501" else "Check that psql can SELECT from it."
        raise table.place.at("source").error(problem, fix) from None
    values, is_computed = {}, shape[-1][-1] == b"t"  # the probe's last cell
    for column in columns:
        sql, is_id = dialect.quoted(column.name), fold(column.name) in ids
        try:
            value = value_of(column, sql, pinned(column.name), is_id=is_id)
        except NoId as why:
            raise _no_id(table, column, why) from None
        unread = Value(dialect.constant(None, value.type), value.type)  # needs no right
        values[column.name] = value if column in read else unread
    # OFFSET keeps a query's filters out of a view, where they could meet a row that it leaves out.
    fenced = f"(SELECT {', '.join(dialect.quoted(c.name) for c in read)} FROM {name} OFFSET 0) AS v"
    stored = Stored(fenced if is_computed else name, values, fallible)
    return Found(name, stored, is_computed, probe, shape)


def shape_of(transaction: Transaction, probe: str) -> Shape:
    """The types and collations that a query now meets, which an older snapshot would not show."""

    def described(connection: Connection) -> Shape:
        result = connection.execute(probe).pgresult
        assert result is not None
        fields = range(result.nfields)
        return tuple((result.ftype(i), result.fmod(i), result.get_value(0, i)) for i in fields)

    return transaction.tried(described)


def unicode_collation(transaction: Transaction, dialect: Dialect) -> str | None:
    """Each is tried, as the catalog can list one that the server's system has lost."""
    for name in _UNICODE:
        if _holds(transaction, f"lower('ÉЖ' COLLATE pg_catalog.{dialect.quoted(name)}) = 'éж'"):
            return name
    return None


def _holds(transaction: Transaction, test: str) -> bool:
    try:
        return transaction.tried(lambda c: c.execute(f"SELECT {test}").fetchone()) == (True,)
    except Rejected:
        return False


def _qualified(transaction: Transaction, table: Table) -> str:
    """The server reads the source as a name, in the role's own search_path."""

    def looked_up(connection: Connection) -> Any:
        connection.execute("SET LOCAL search_path TO DEFAULT")
        query = "SELECT CAST(pg_catalog.to_regclass(%s) AS pg_catalog.oid)"
        [(oid,)] = connection.execute(query, [table.source])
        connection.execute(f"SET LOCAL search_path = {SEARCH_PATH}")
        return connection.execute(f"{_TABLES} c.oid = %s", [oid]).fetchall()

    try:
        for name, _ in transaction.tried(looked_up):
            return str(name)
    except Rejected as rejected:
        if rejected.state == "42501":  # otherwise it is no name at all
            raise
    known = transaction.rows(_TABLES + _READABLE, ["SELECT"])
    schema, _, bare = table.source.removesuffix(".parquet").lower().replace('"', "").rpartition(".")
    near = [
        name
        for name, own in known
        if name.lower().replace('"', "").startswith(f"{schema}.") and did_you_mean(bare, [own])
    ]
    alike = near or [name for name, own in known if own.lower() == bare]
    hint = did_you_mean(table.source, alike, cutoff=0)
    hint = hint or did_you_mean(table.source, (name for name, _ in known))
    fix = f"{hint} Write TABLE or SCHEMA.TABLE, with double quotes around a name that has capitals."
    problem = f"PostgreSQL has no table or view `{table.source}`"
    raise table.place.at("source").error(problem, fix.lstrip())


def _fallible(
    transaction: Transaction,
    table: Table,
    name: str,
    columns: list[Column],
    ids: Container[str],
    dialect: Dialect,
) -> frozenset[str]:
    """A virtual column, such as total / quantity, fails on some row only when it is read."""
    if table.privacy_unit == Nobody():
        return frozenset()
    virtual = [column.name for column in columns if column.is_virtual]
    below = transaction.tried(
        lambda c: c.execute(_VIRTUAL_BELOW.format(name=dialect.string(name))).fetchall()
    )
    if needed := [each for each in virtual if fold(each) in ids] + [each for (each,) in below]:
        problem = f"`{table.source}` needs the virtual column `{needed[0]}`, which a row could fail"
        fix = "Make it a STORED column, or name a view that does not read it."
        raise table.place.at("source").error(problem, fix)
    return frozenset(virtual)


def _probe(name: str, columns: list[Column], dialect: Dialect) -> str:
    """It gives one row.

    That has a NULL for each column, the texts' collations, what is virtual, and last whether its
    rows are computed.
    """
    names = [dialect.quoted(column.name) for column in columns]
    texts = (dialect.quoted(column.name) for column in columns if column.is_text)
    collations = (
        f"CAST(ARRAY[{', '.join(f'pg_collation_for({text})' for text in texts)}] AS text[])"
    )
    none = f"SELECT {', '.join(names)} FROM {name} LIMIT 0"
    listed = f"CAST(ARRAY[{', '.join(dialect.string(c.name) for c in columns)}] AS name[])"
    virtual = ", ".join(
        f"ARRAY({query.format(name=dialect.string(name), columns=listed)})"
        for query in (_VIRTUAL, _VIRTUAL_BELOW)
    )
    facts = f"{collations}, {virtual}, EXISTS({_COMPUTED.format(name=dialect.string(name))})"
    return f"SELECT *, {facts} FROM (SELECT) AS one LEFT JOIN ({none}) AS t ON true"


def _no_id(table: Table, column: Column, why: NoId) -> PolicyError:
    fix = "Name a view that gives each id one spelling, such as lower(CAST(id AS text))"
    fix += ' COLLATE "default".'
    if column.base == "numeric":
        fix = "Pin an integer type, a DECIMAL or VARCHAR."
    return table.place.at("source").error(f"`{column.name}` cannot be an id, as it {why}", fix)
