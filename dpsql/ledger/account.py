"""One analyst's part of the ledger. Nothing here gives another's query or answer."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dpsql.errors import BudgetError, InternalError, KeyReused, Suspended, Unanswered, UnknownToken
from dpsql.ledger import analysts, encoding
from dpsql.ledger.analysts import Analyst
from dpsql.ledger.ledger import ENTRY, Entry, Ledger, as_entry, kept_answer, record_answer
from dpsql.ledger.shortfall import overdrawn, too_dear
from dpsql.privacy.accounting import Budget, Cost, valid_delta

MAX_BYTES = 10**9  # of one analyst's entries, as a tiny ε would buy any number of them

_PAGE_CHARACTERS = 10**6
_NO_ID_IS_THIS_LARGE = 2**63 - 1


@dataclass(frozen=True)
class Claim:
    """An idempotency key, which is charged at most once."""

    key: str
    request: str  # a digest of what was asked


@dataclass(frozen=True)
class Account:
    ledger: Ledger
    analyst: Analyst  # as they were when the request came
    claim: Claim | None = None

    def budget(self) -> Budget:
        """What remains is the less of the analyst's own and of the total."""
        with self.ledger.file.transaction() as db:
            return self._budget(db, self._now(db))

    def charge(self, cost: Cost, query: str, parameters: Sequence[object]) -> int:
        """One transaction checks the token, the key, any suspension and both budgets, and pays."""
        with self.ledger.file.transaction("IMMEDIATE") as db:
            analyst, (everyone, _) = self._now(db), self.ledger.spent(db)
            if not analyst.digest or analyst.digest != self.analyst.digest:
                raise UnknownToken
            if earlier := self._claimed(db):
                raise _unanswered(earlier)
            if analyst.is_suspended:
                raise Suspended(analyst.name)
            if analyst.bytes >= MAX_BYTES:
                raise BudgetError(
                    f"Your queries and answers fill the {MAX_BYTES:,} bytes that an analyst has in "
                    "the ledger. Ask the owner for a token under a new name. Nothing was charged."
                )
            if not analyst.spent.fits(analyst.allowance):
                raise overdrawn(analyst.name, analyst.budget)
            is_allowed = (after := analyst.spent.plus(cost)).fits(analyst.allowance)
            if not (is_allowed and everyone.plus(cost).fits(self.ledger.total)):
                why = ", of the total that all analysts share" if is_allowed else ""
                raise too_dear(cost, self._budget(db, analyst), self.ledger.accounting, why)
            id_ = self.ledger.record(db, cost, query, parameters)
            key, request = (self.claim.key, self.claim.request) if self.claim else (None, None)
            db.execute("INSERT INTO charges VALUES (?, ?, ?, ?)", (id_, analyst.id, key, request))
            analysts.write_spent(db, analyst, after)
            analysts.add_bytes(db, analyst, query, encoding.to_json(list(parameters)), key or "")
            return id_

    def add_delta(self, id_: int, delta: float) -> bool:
        extra = Cost(0.0, valid_delta(delta))
        with self.ledger.file.transaction("IMMEDIATE") as db:
            analyst = self._now(db)
            after = analyst.spent.plus(extra)
            if fits := after.fits(analyst.allowance) and self.ledger.record_delta(db, id_, extra):
                analysts.write_spent(db, analyst, after)
            return fits

    def record_overrun(self, id_: int) -> int:
        """Count an overrun against that entry for good, and give the analyst's count now."""
        with self.ledger.file.transaction("IMMEDIATE") as db:
            self._open_incident(db, id_)
            db.execute("UPDATE incidents SET overruns = overruns + 1 WHERE id = ?", (id_,))
            count = "UPDATE analysts SET overruns = overruns + 1 WHERE id = ?"
            db.execute(count, (self.analyst.id,))
            return self._now(db).overruns

    def record_incident(self, id_: int, cause: str) -> None:
        """Suspend the analyst until the owner resumes them. The cause is for the owner alone."""
        with self.ledger.file.transaction("IMMEDIATE") as db:
            self._open_incident(db, id_)
            add = "UPDATE incidents SET cause = coalesce(cause || '; ', '') || ? WHERE id = ?"
            db.execute(add, (cause, id_))
            db.execute("UPDATE analysts SET suspended = 1 WHERE id = ?", (self.analyst.id,))

    def keep_text(self, id_: int, text: str) -> None:
        """Keep an answer as `encoding.write_answer` wrote it."""
        with self.ledger.file.transaction("IMMEDIATE") as db:
            record_answer(db, id_, text)
            analysts.add_bytes(db, self.analyst, text)

    def paid_text(self) -> tuple[str, Cost] | None:
        """The answer that the key has bought, with what it cost; None if it was never charged.

        A query that was charged and not answered is never run again for free. Whether it ends
        can depend on the rows and on the noise, so each further try would tell more.
        """
        with self.ledger.file.transaction() as db:
            if not (entry := self._claimed(db)):
                return None
            if (text := kept_answer(db, entry.id)) is None:
                raise _unanswered(entry)
            return text, entry.cost

    def entries(self, latest: int, before: int | None = None) -> tuple[list[Entry], bool]:
        """Oldest first, and fewer if they are long; and whether there are earlier ones."""
        found, size = list[Entry](), 0
        with self.ledger.file.transaction() as db:
            for entry in self._entries(db, "id < ?", before or _NO_ID_IS_THIS_LARGE):
                if len(found) == latest or size > _PAGE_CHARACTERS:
                    return found[::-1], True
                found.append(entry)
                size += len(entry.query) + len(str(entry.parameters))
        return found[::-1], False

    def answer_text(self, id_: int) -> str | None:
        """One of the analyst's own answers, for `encoding.read_answer`."""
        with self.ledger.file.transaction() as db:
            return kept_answer(db, id_) if self._owns(db, id_) else None

    def _owns(self, db: sqlite3.Connection, id_: int) -> bool:
        query = "SELECT 1 FROM charges WHERE id = ? AND analyst = ?"
        return bool(db.execute(query, (str(id_), self.analyst.id)).fetchone())

    def _open_incident(self, db: sqlite3.Connection, id_: int) -> None:
        if not self._owns(db, id_):
            raise InternalError(f"Entry {id_} was not charged to {self.analyst.name}.")
        db.execute("INSERT OR IGNORE INTO incidents VALUES (?, 0, NULL)", (id_,))

    def _now(self, db: sqlite3.Connection) -> Analyst:
        (analyst,) = analysts.find(db, self.ledger, "id = ?", self.analyst.id)
        return analyst

    def _budget(self, db: sqlite3.Connection, analyst: Analyst) -> Budget:
        own, shared = analyst.budget, self.ledger.spent(db)[0].out_of(self.ledger.total).remaining
        epsilon = min(own.remaining.epsilon, shared.epsilon)
        return replace(own, remaining=Cost(epsilon, min(own.remaining.delta, shared.delta)))

    def _claimed(self, db: sqlite3.Connection) -> Entry | None:
        if not self.claim:
            return None
        query = "SELECT id, request FROM charges WHERE analyst = ? AND key = ?"
        if not (found := db.execute(query, (self.analyst.id, self.claim.key)).fetchone()):
            return None
        if found[1] != self.claim.request:
            raise KeyReused
        (entry,) = self._entries(db, "id = ?", found[0])
        return entry

    def _entries(self, db: sqlite3.Connection, condition: str, value: int) -> Iterator[Entry]:
        query = (
            f"SELECT {ENTRY} FROM charges JOIN entries USING (id) "
            f"WHERE analyst = ? AND {condition} ORDER BY id DESC"
        )
        return (as_entry(row) for row in db.execute(query, (self.analyst.id, value)))


def _unanswered(entry: Entry) -> Unanswered:
    return Unanswered(
        f"This request was charged {entry.cost} as number {entry.id}, and has no answer: it "
        "failed, was cut off, or still runs elsewhere. It is not charged again. To ask anew, "
        "send it with a new key.",
        entry.cost.epsilon,
        entry.cost.delta,
    )
