"""Bring a ledger of format 1 (basic accounting) or 2 (zCDP) to format 3.

Entries, answers and charges stay where they are. Those formats had no incidents, and could lack
the tables of analysts and the copy of the totals. ValueError means damage.
"""

import sqlite3
from dataclasses import astuple

from dpsql.ledger import tables, totals
from dpsql.privacy.accounting import Accounting, Spent

FORMATS = {1: Accounting.BASIC, 2: Accounting.ZCDP}


def migrate(db: sqlite3.Connection, format_: int) -> None:
    """The caller holds the write lock, and rolls back if this fails."""
    names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    if not {"entries", "answers"} <= names or ("analysts" in names) != ("charges" in names):
        raise ValueError("one of its tables is missing")
    spent, count = totals.from_rows(db.execute("SELECT * FROM spent").fetchall())
    if totals.accounting_of(spent) is not FORMATS[format_]:
        raise ValueError("its totals do not match its format")
    if "spent_copy" in names:
        _check_copy(db, spent, count)
    analysts = db.execute("SELECT * FROM analysts").fetchall() if "analysts" in names else []

    db.execute("DROP TABLE spent")
    db.execute("DROP TABLE IF EXISTS analysts")
    tables.create(db)
    totals.write(db, spent, count)
    totals.recount(db)
    db.executemany("INSERT INTO analysts VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, 0)", analysts)


def _check_copy(db: sqlite3.Connection, spent: Spent, count: int) -> None:
    """In those formats the copy may lag behind. It is never ahead, and the conversion is fixed."""
    copy, copied = totals.from_rows(totals.copies(db))
    if copied > count or astuple(copy)[2:] != astuple(spent)[2:]:
        raise ValueError("its totals do not match their copy")
