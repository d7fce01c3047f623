"""A ledger's tables. Only `spent` differs between the formats.

Basic accounting keeps to format 1, which every dpsql reads. zCDP has format 2, so that a dpsql
that would take its sum of ρ for a sum of ε asks to be upgraded instead.
"""

import sqlite3
from dataclasses import astuple

from dpsql.privacy.accounting import Accounting, BasicSpent, Spent

APPLICATION_ID = int.from_bytes(b"dpsq")
FORMATS = {Accounting.BASIC: 1, Accounting.ZCDP: 2}

_ENTRIES = """CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    query TEXT NOT NULL,
    parameters TEXT NOT NULL,  -- JSON
    epsilon REAL NOT NULL,
    delta REAL NOT NULL
)"""
_ANSWERS = "CREATE TABLE answers (id INTEGER PRIMARY KEY REFERENCES entries, answer TEXT NOT NULL)"
_SPENT = {
    Accounting.BASIC: """CREATE TABLE spent (
        accounting TEXT NOT NULL,
        entries INTEGER NOT NULL,
        epsilon TEXT NOT NULL,  -- exact fractions: the sums over all entries
        delta TEXT NOT NULL
    )""",
    Accounting.ZCDP: """CREATE TABLE spent (
        accounting TEXT NOT NULL,
        entries INTEGER NOT NULL,
        rho TEXT NOT NULL,  -- exact fractions: the sums over all entries
        delta TEXT NOT NULL,
        conversion TEXT NOT NULL  -- the δ at which ρ is turned into ε
    )""",
}
# Added with the first token, in either format: a dpsql that does not know them keeps the total.
_ACCOUNTS = (
    """CREATE TABLE IF NOT EXISTS analysts (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE COLLATE NOCASE,
        digest TEXT UNIQUE,  -- SHA-256 of the token; NULL once it is revoked
        epsilon REAL NOT NULL,  -- the allowance
        delta REAL NOT NULL,
        at TEXT NOT NULL,
        spent TEXT,  -- JSON: the fractions of `spent`, for this analyst; NULL before a charge
        bytes INTEGER NOT NULL  -- that their queries and answers take up
    )""",
    """CREATE TABLE IF NOT EXISTS charges (
        id INTEGER PRIMARY KEY REFERENCES entries,
        analyst INTEGER NOT NULL REFERENCES analysts,
        key TEXT,  -- for idempotency, with a digest of the request
        request TEXT,
        UNIQUE (analyst, key)
    )""",
    "CREATE INDEX IF NOT EXISTS charges_of_an_analyst ON charges (analyst)",
)


def create(db: sqlite3.Connection, nothing: Spent) -> None:
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    _create_spent(db, nothing)
    db.execute(_ENTRIES)
    db.execute(_ANSWERS)


def create_accounts(db: sqlite3.Connection) -> None:
    for statement in _ACCOUNTS:
        db.execute(statement)


def has_accounts(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'analysts'").fetchone())


def restart(db: sqlite3.Connection, nothing: Spent) -> None:
    """Give a ledger that has no entries another accounting or conversion."""
    db.execute("DROP TABLE spent")
    _create_spent(db, nothing)


def write_spent(db: sqlite3.Connection, spent: Spent, count: int) -> None:
    row = as_row(spent, count)
    db.execute("DELETE FROM spent")
    db.execute(f"INSERT INTO spent VALUES ({', '.join('?' * len(row))})", row)


def as_row(spent: Spent, count: int) -> tuple[str | int, ...]:
    return (accounting_of(spent).value, count, *map(str, astuple(spent)))


def accounting_of(spent: Spent) -> Accounting:
    return Accounting.BASIC if isinstance(spent, BasicSpent) else Accounting.ZCDP


def _create_spent(db: sqlite3.Connection, nothing: Spent) -> None:
    accounting = accounting_of(nothing)
    db.execute(f"PRAGMA user_version = {FORMATS[accounting]}")
    db.execute(_SPENT[accounting])
    write_spent(db, nothing, 0)
