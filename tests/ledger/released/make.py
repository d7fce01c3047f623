"""Write the ledgers in this folder with the released dpsql, commit bb711cb.

    old=$(mktemp -d) && git archive bb711cb dpsql | tar -xC "$old"
    PYTHONPATH=$old python tests/ledger/released/make.py

NAME.sql is a dump of a ledger, and NAME.txt is what that dpsql read from it. To make a test pass,
change the code that reads them, never these files.
"""

import datetime as dt
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from dpsql.answer import listing
from dpsql.ledger import Account, Analysts, Claim, Ledger, digest_of
from dpsql.privacy.accounting import Accounting, Cost

HERE, TOTAL = Path(__file__).parent, Cost(10.0, 1e-4)
ANSWER = replace(
    listing(["day", "total"], [(dt.date(2025, 1, 31), Decimal("1.50"))]),
    intervals=[(None, (Decimal("1.25"), Decimal("1.75")))],
    notes=["a note"],
)


def described(ledger):
    """All that both that dpsql and this one can read, a line each."""
    lines, analysts = [ledger.budget()], Analysts(ledger).all()
    for e in ledger.entries():
        lines.append((e.id, e.at, e.query, e.parameters, e.cost, e.answered))
        if answer := ledger.answer(e.id):
            lines.append((answer.columns, answer.rows, answer.intervals, answer.notes))
    for a in analysts:
        own = [entry.id for entry in Account(ledger, a).entries(9)[0]]
        lines += [(a.id, a.name, a.digest, a.allowance, a.since, a.bytes, own)]
        lines += [f"{a.name}: {a.budget}"]
    return [str(line) for line in lines]


def _own(ledger):
    ledger.keep(ledger.charge(Cost(0.3), "SELECT ?, ?", ["é'", Decimal("0.5")]), ANSWER)
    ledger.add_delta(ledger.charge(Cost(0.1), "SELECT 'never answered'", []), 1e-6)


def _tokens(ledger):
    def account(name, *allowance):
        token = Analysts(ledger).add(name, Cost(*allowance))
        return Account(ledger, Analysts(ledger).holding(digest_of(token)))

    _own(ledger)
    ann = replace(account("ann", 2.0, 1e-5), claim=Claim("answered", "request"))
    ann.keep(ann.charge(Cost(0.2, 1e-6), "SELECT 1", []), ANSWER)
    replace(ann, claim=Claim("failed", "request")).charge(Cost(0.1), "SELECT 2", [])
    account("revoked", 1.0, 1e-5).charge(Cost(0.1), "SELECT 3", [])
    Analysts(ledger).revoke("revoked")
    account("idle", 1.0, 1e-5)
    for name in ("no-delta", "later-delta"):
        spender = account(name, 1.0)
        spender.charge(Cost(0.1), "SELECT 4", [])
        spender.charge(Cost(0.3), "SELECT 5", [])
    Analysts(ledger).revoke("later-delta")
    account("later-delta", 1.0, 1e-5)


def _write(name, accounting, fill):
    with tempfile.TemporaryDirectory() as folder:
        fill(ledger := Ledger(Path(folder) / "ledger", TOTAL, accounting))
        with closing(sqlite3.connect(ledger.file.path)) as db:
            header = [
                f"PRAGMA {each} = {db.execute(f'PRAGMA {each}').fetchone()[0]};"
                for each in ("application_id", "user_version")
            ]
            files = {"sql": [*header, *db.iterdump()], "txt": described(ledger)}
    assert header[1] != "PRAGMA user_version = 3;", "this is not the released dpsql"
    for suffix, lines in files.items():
        (HERE / f"{name}.{suffix}").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    for each in Accounting:
        for kind, fill in (("new", lambda _: None), ("own", _own), ("tokens", _tokens)):
            _write(f"{each.value}-{kind}", each, fill)
