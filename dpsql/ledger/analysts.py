"""The analysts whom a server answers: their tokens, their allowances and what each has spent.

An allowance only divides the total. Every charge must fit the total too, and the promise rests
on that alone.
"""

import datetime as dt
import hashlib
import json
import secrets
import sqlite3
from dataclasses import astuple, dataclass
from fractions import Fraction

from dpsql.errors import ProgrammingError, did_you_mean
from dpsql.ledger import tables
from dpsql.ledger.ledger import Ledger, now
from dpsql.privacy.accounting import (
    Accounting,
    BasicSpent,
    Budget,
    Cost,
    Spent,
    ZcdpSpent,
    nothing_spent,
)

_TOKEN_BYTES = 32  # too many to guess, so a hash with no salt or stretching is enough


@dataclass(frozen=True)
class Analyst:
    id: int
    name: str
    digest: str | None  # of the token, unless that is revoked
    allowance: Cost
    since: dt.datetime  # when the token was made
    spent: Spent
    bytes: int  # that their queries and answers take up

    @property
    def budget(self) -> Budget:
        return self.spent.out_of(self.allowance)


class Analysts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def add(self, name: str, allowance: Cost) -> str:
        """A new token. An analyst whose token was revoked keeps their history and spending."""
        token = f"dpsql_{secrets.token_urlsafe(_TOKEN_BYTES)}"
        with self._ledger.file.transaction("IMMEDIATE") as db:
            tables.create_accounts(db)
            for earlier in find(db, self._ledger, "name = ?", name):
                if earlier.digest:
                    raise ProgrammingError(
                        f"`{name}` has a token already. To replace it or change its budget, "
                        "revoke it first. What was spent with it still counts."
                    )
                if earlier.budget.spent.epsilon and not earlier.spent.fits(allowance):
                    raise ProgrammingError(
                        f"`{name}` has spent {earlier.budget.spent}, which the new budget must "
                        "include. Give a larger one, or use another name."
                    )
            db.execute(
                "INSERT INTO analysts VALUES (NULL, ?1, ?2, ?3, ?4, ?5, NULL, 0) "
                "ON CONFLICT (name) DO UPDATE SET digest = ?2, epsilon = ?3, delta = ?4, at = ?5",
                (name, digest_of(token), allowance.epsilon, allowance.delta, now()),
            )
        return token

    def revoke(self, name: str) -> None:
        with self._ledger.file.transaction("IMMEDIATE") as db:
            tables.create_accounts(db)
            if not db.execute("UPDATE analysts SET digest = NULL WHERE name = ?", (name,)).rowcount:
                names = [known for (known,) in db.execute("SELECT name FROM analysts")]
                hint = did_you_mean(name, names) or "`dpsql token list` shows them all."
                raise ProgrammingError(f"There is no analyst `{name}`. {hint}")

    def all(self) -> list[Analyst]:
        with self._ledger.file.transaction() as db:
            return find(db, self._ledger, "TRUE")

    def holding(self, digest: str) -> Analyst | None:
        with self._ledger.file.transaction() as db:
            return next(iter(find(db, self._ledger, "digest = ?", digest)), None)

    def of_entries(self, first: int) -> dict[int, str]:
        """Who asked, for each entry from that one on that came through a server."""
        query = "SELECT c.id, name FROM charges c JOIN analysts a ON a.id = analyst WHERE c.id >= ?"
        with self._ledger.file.transaction() as db:
            return dict(db.execute(query, (first,))) if tables.has_accounts(db) else {}


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def find(db: sqlite3.Connection, ledger: Ledger, condition: str, *values: object) -> list[Analyst]:
    if not tables.has_accounts(db):
        return []
    ledger.spent(db)  # fails if the sums below were made under another accounting
    found = []
    query = f"SELECT * FROM analysts WHERE {condition} ORDER BY id"
    for id_, name, digest, epsilon, delta, at, sums, size in db.execute(query, values):
        allowance, since = Cost(epsilon, delta), dt.datetime.fromisoformat(at)
        if sums is None:  # with no δ to convert ρ by, it is ε that adds up
            spent = nothing_spent(ledger.accounting if delta else Accounting.BASIC, allowance)
        else:
            amounts = [Fraction(*pair) for pair in json.loads(sums)]
            spent = BasicSpent(*amounts) if len(amounts) == 2 else ZcdpSpent(*amounts)
        found.append(Analyst(id_, name, digest, allowance, since, spent, size))
    return found


def add_bytes(db: sqlite3.Connection, analyst: Analyst, *texts: str) -> None:
    size = sum(len(text.encode()) for text in texts)
    db.execute("UPDATE analysts SET bytes = bytes + ? WHERE id = ?", (size, analyst.id))


def write_spent(db: sqlite3.Connection, analyst: Analyst, spent: Spent) -> None:
    sums = json.dumps([each.as_integer_ratio() for each in astuple(spent)])
    db.execute("UPDATE analysts SET spent = ? WHERE id = ?", (sums, analyst.id))
