"""A ledger's tables."""

import sqlite3

APPLICATION_ID = int.from_bytes(b"dpsq")
FORMAT = 3

_SCHEMA = (
    """TABLE IF NOT EXISTS spent (
        accounting TEXT NOT NULL,
        entries INTEGER NOT NULL,
        loss TEXT NOT NULL,  -- exact fractions: the sum over all entries of ε, or under zCDP of ρ
        delta TEXT NOT NULL,
        conversion TEXT  -- under zCDP, the δ at which ρ is turned into ε
    )""",
    "TABLE IF NOT EXISTS spent_copy (totals TEXT NOT NULL)",
    """TABLE IF NOT EXISTS entries (
        id INTEGER PRIMARY KEY,
        at TEXT NOT NULL,
        query TEXT NOT NULL,
        parameters TEXT NOT NULL,  -- JSON
        epsilon REAL NOT NULL,
        delta REAL NOT NULL
    )""",
    """TABLE IF NOT EXISTS answers (
        id INTEGER PRIMARY KEY REFERENCES entries,
        answer TEXT NOT NULL
    )""",
    """TABLE IF NOT EXISTS analysts (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE COLLATE NOCASE,
        digest TEXT UNIQUE,  -- SHA-256 of the token; NULL once it is revoked
        epsilon REAL NOT NULL,  -- the allowance
        delta REAL NOT NULL,
        at TEXT NOT NULL,
        spent TEXT,  -- JSON: the fractions of `spent`, for this analyst; NULL before a charge
        bytes INTEGER NOT NULL DEFAULT 0,  -- that their queries and answers take up
        overruns INTEGER NOT NULL DEFAULT 0,  -- since they were last resumed
        suspended INTEGER NOT NULL DEFAULT 0
    )""",
    """TABLE IF NOT EXISTS charges (
        id INTEGER PRIMARY KEY REFERENCES entries,
        analyst INTEGER NOT NULL REFERENCES analysts,
        key TEXT,  -- for idempotency, with a digest of the request
        request TEXT,
        UNIQUE (analyst, key)
    )""",
    "INDEX IF NOT EXISTS charges_of_an_analyst ON charges (analyst)",
    """TABLE IF NOT EXISTS incidents (
        id INTEGER PRIMARY KEY REFERENCES charges,
        overruns INTEGER NOT NULL,
        cause TEXT  -- NULL if the entry only overran
    )""",
)


def create(db: sqlite3.Connection) -> None:
    """Add the tables that are missing, and mark the file as a ledger of this format."""
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT}")
    for each in _SCHEMA:
        db.execute(f"CREATE {each}")
