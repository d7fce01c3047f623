"""Read a ledger with SQLite alone, past both the server and dpsql's own code."""

import json
import sqlite3
from collections.abc import Collection
from contextlib import closing
from fractions import Fraction
from pathlib import Path

from benchmarks.server.records import Amount, Books, Charge, RunError

_CHARGES = """
    SELECT name, key, entries.epsilon, entries.delta, entries.id IN (SELECT id FROM answers)
    FROM entries LEFT JOIN charges USING (id) LEFT JOIN analysts ON analysts.id = analyst
    ORDER BY entries.id"""
_INCIDENTS = """
    SELECT name, coalesce(incidents.overruns, 0), cause IS NOT NULL
    FROM charges JOIN analysts ON analysts.id = analyst
    LEFT JOIN incidents ON incidents.id = charges.id"""


def read(ledger: Path) -> Books:
    with _opened(ledger) as db:
        db.execute("BEGIN")
        if (verdict := db.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
            raise RunError(f"The ledger is damaged: {verdict}")
        charges = [
            Charge(name, key, Amount.of(epsilon, delta), bool(answered))
            for name, key, epsilon, delta, answered in db.execute(_CHARGES)
        ]
        spent = Amount(*map(Fraction, db.execute("SELECT loss, delta FROM spent").fetchone()))
        spent_by = {
            name: Amount(*(Fraction(*pair) for pair in json.loads(sums or "[]")))
            for name, sums in db.execute("SELECT name, spent FROM analysts")
        }
    return Books(charges, spent, spent_by)


def incidents(ledger: Path, analysts: Collection[str]) -> tuple[int, int, int]:
    """How many paid queries, overruns and incidents these analysts have."""
    with _opened(ledger) as db:
        rows = [row for row in db.execute(_INCIDENTS) if row[0] in analysts]
    return len(rows), sum(row[1] for row in rows), sum(row[2] for row in rows)


def _opened(ledger: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{ledger.as_uri()}?mode=ro", uri=True))
