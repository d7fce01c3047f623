"""The analysts whom a server answers: their tokens, their allowances and what each has spent.

An allowance only divides the total. Every charge must fit the total too, and the promise rests
on that alone.
"""

import datetime as dt
import hashlib
import secrets
import sqlite3
from dataclasses import dataclass, replace

from dpsql.errors import ProgrammingError, did_you_mean
from dpsql.ledger import totals
from dpsql.ledger.ledger import Ledger, now
from dpsql.privacy.accounting import Accounting, Budget, Cost, Spent, ZcdpSpent, exact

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
    overruns: int  # since they were last resumed
    is_suspended: bool  # by an incident; they get no paid answer until the owner resumes them

    @property
    def budget(self) -> Budget:
        return self.spent.out_of(self.allowance)


@dataclass(frozen=True)
class Charge:
    """What only the owner may see of an entry that came through a server."""

    analyst: str
    overruns: int
    incident: str | None  # its cause


class Analysts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def add(self, name: str, allowance: Cost) -> str:
        """A new token. An analyst whose token was revoked keeps all else, also a suspension."""
        if self._ledger.accounting is Accounting.ZCDP and not allowance.delta:
            raise ProgrammingError(
                "Under zCDP an analyst's budget needs a δ above 0, because a query can get "
                "Gaussian noise, which no ε bounds alone. Leave out --delta, or give one above 0."
            )
        token = f"dpsql_{secrets.token_urlsafe(_TOKEN_BYTES)}"
        with self._ledger.file.transaction("IMMEDIATE") as db:
            for earlier in find(db, self._ledger, "name = ?", name):
                if earlier.digest:
                    raise ProgrammingError(
                        f"`{name}` has a token already. To replace it or change its budget, "
                        "revoke it first. What was spent with it still counts."
                    )
                _carry_over(db, earlier, allowance)
            db.execute(
                "INSERT INTO analysts (name, digest, epsilon, delta, at) "
                "VALUES (?1, ?2, ?3, ?4, ?5) "
                "ON CONFLICT (name) DO UPDATE SET digest = ?2, epsilon = ?3, delta = ?4, at = ?5",
                (name, digest_of(token), allowance.epsilon, allowance.delta, now()),
            )
        return token

    def revoke(self, name: str) -> None:
        with self._ledger.file.transaction("IMMEDIATE") as db:
            if not db.execute("UPDATE analysts SET digest = NULL WHERE name = ?", (name,)).rowcount:
                raise _unknown(db, name)

    def resume(self, name: str) -> Analyst:
        """Clear a suspension and the count of overruns. Gives the analyst as they were before."""
        with self._ledger.file.transaction("IMMEDIATE") as db:
            if not (found := find(db, self._ledger, "name = ?", name)):
                raise _unknown(db, name)
            db.execute("UPDATE analysts SET suspended = 0, overruns = 0 WHERE name = ?", (name,))
            return found[0]

    def all(self) -> list[Analyst]:
        with self._ledger.file.transaction() as db:
            return find(db, self._ledger, "TRUE")

    def holding(self, digest: str) -> Analyst | None:
        with self._ledger.file.transaction() as db:
            return next(iter(find(db, self._ledger, "digest = ?", digest)), None)

    def of_entries(self, first: int) -> dict[int, Charge]:
        """For each entry from that one on that came through a server."""
        query = (
            "SELECT c.id, name, coalesce(i.overruns, 0), cause FROM charges c "
            "JOIN analysts a ON a.id = analyst LEFT JOIN incidents i ON i.id = c.id WHERE c.id >= ?"
        )
        with self._ledger.file.transaction() as db:
            return {id_: Charge(*rest) for id_, *rest in db.execute(query, (first,))}


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def find(db: sqlite3.Connection, ledger: Ledger, condition: str, *values: object) -> list[Analyst]:
    rows = db.execute(f"SELECT * FROM analysts WHERE {condition} ORDER BY id", values).fetchall()
    everyone, _ = ledger.spent(db)  # fails if the sums below were made under another accounting
    found = []
    for id_, name, digest, epsilon, delta, at, sums, size, overruns, suspended in rows:
        allowance, since = Cost(epsilon, delta), dt.datetime.fromisoformat(at)
        spent = totals.nothing_for(allowance, everyone) if sums is None else totals.from_json(sums)
        found.append(
            Analyst(id_, name, digest, allowance, since, spent, size, overruns, bool(suspended))
        )
    return found


def add_bytes(db: sqlite3.Connection, analyst: Analyst, *texts: str) -> None:
    size = sum(len(text.encode()) for text in texts)
    db.execute("UPDATE analysts SET bytes = bytes + ? WHERE id = ?", (size, analyst.id))


def write_spent(db: sqlite3.Connection, analyst: Analyst, spent: Spent) -> None:
    db.execute("UPDATE analysts SET spent = ? WHERE id = ?", (totals.to_json(spent), analyst.id))


def _carry_over(db: sqlite3.Connection, earlier: Analyst, allowance: Cost) -> None:
    """What a name has spent counts against its new allowance.

    Under zCDP the δ for the conversion is fixed by the first allowance with a δ that is charged.
    """
    if not db.execute("SELECT 1 FROM charges WHERE analyst = ?", (earlier.id,)).fetchone():
        return
    spent = earlier.spent
    if isinstance(spent, ZcdpSpent) and not earlier.allowance.delta:
        spent = replace(spent, conversion=exact(allowance.delta) / 2)
    if not spent.fits(allowance):
        raise ProgrammingError(
            f"`{earlier.name}` has spent {spent.out_of(allowance).spent}, which the new budget "
            "must include. Give a larger one, or use another name."
        )
    write_spent(db, earlier, spent)


def _unknown(db: sqlite3.Connection, name: str) -> ProgrammingError:
    names = [known for (known,) in db.execute("SELECT name FROM analysts")]
    hint = did_you_mean(name, names) or "`dpsql token list` shows them all."
    return ProgrammingError(f"There is no analyst `{name}`. {hint}")
