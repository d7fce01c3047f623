"""What was spent and what was answered, in an SQLite file.

A charge checks the budget and records the cost in one transaction, which is on the disk before
it returns. Each operation opens the file anew, so threads and processes can share it.
"""

import datetime as dt
import json
import os
import sqlite3
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

from dpsql import errors
from dpsql.answer import Answer
from dpsql.errors import BudgetError, OperationalError
from dpsql.privacy.accounting import Budget, Cost, Spent
from dpsql.sql.data import Field

FORMAT_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"dpsq")
_WAIT_SECONDS = 60
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE spent (
        accounting TEXT NOT NULL,
        entries INTEGER NOT NULL,
        epsilon TEXT NOT NULL,  -- exact fractions: the sums over all entries
        delta TEXT NOT NULL
    );
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        at TEXT NOT NULL,
        query TEXT NOT NULL,
        parameters TEXT NOT NULL,  -- JSON
        epsilon REAL NOT NULL,
        delta REAL NOT NULL
    );
    CREATE TABLE answers (id INTEGER PRIMARY KEY REFERENCES entries, answer TEXT NOT NULL);
    INSERT INTO spent VALUES ('basic', 0, '0', '0');
"""


@dataclass(frozen=True)
class Entry:
    id: int
    at: dt.datetime
    query: str
    parameters: list[Any]
    cost: Cost
    answered: bool  # not if it failed or was cancelled after its charge


class Ledger:
    def __init__(self, path: Path, total: Cost) -> None:
        self._path, self._total = path, total
        self._verified = False
        if not os.path.lexists(path):
            self._create()

    def budget(self) -> Budget:
        with self._transaction() as db:
            return self._spent(db).out_of(self._total)

    def charge(self, cost: Cost, query: str, parameters: Sequence[object]) -> int:
        """Record the cost for good and return the entry's id, or raise BudgetError."""
        with self._transaction("IMMEDIATE") as db:
            before = self._spent(db)
            if not (after := before.plus(cost)).fits(self._total):
                raise _too_dear(cost, before.out_of(self._total))
            now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
            entry = (now, query, _to_json(list(parameters)), cost.epsilon, cost.delta)
            id_ = db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", entry).lastrowid
            sums = (str(after.epsilon), str(after.delta))
            db.execute("UPDATE spent SET entries = entries + 1, epsilon = ?, delta = ?", sums)
        assert id_ is not None
        return id_

    def keep(self, id_: int, answer: Answer) -> None:
        kept = {
            "columns": [astuple(column) for column in answer.columns],
            "rows": answer.rows,
            "intervals": answer.intervals,
            "notes": answer.notes,
        }
        with self._transaction("IMMEDIATE") as db:
            db.execute("INSERT INTO answers VALUES (?, ?)", (id_, _to_json(kept)))

    def entries(self) -> list[Entry]:
        query = "SELECT *, id IN (SELECT id FROM answers) FROM entries ORDER BY id"
        with self._transaction() as db:
            self._spent(db)
            return [
                Entry(
                    id_,
                    dt.datetime.fromisoformat(at),
                    sql,
                    _from_json(given),
                    Cost(e, d),
                    bool(kept),
                )
                for id_, at, sql, given, e, d, kept in db.execute(query)
            ]

    def answer(self, id_: int) -> Answer | None:
        """A paid answer again, for free. Dates and the like come back as their text."""
        with self._transaction() as db:
            found = db.execute("SELECT answer FROM answers WHERE id = ?", (str(id_),)).fetchone()
            if found is None:
                return None
            kept = _from_json(found[0])
            return Answer(
                [Field(*column) for column in kept["columns"]],
                [tuple(row) for row in kept["rows"]],
                [tuple(cell and tuple(cell) for cell in row) for row in kept["intervals"]],
                Cost(0.0),
                kept["notes"],
            )

    def _spent(self, db: sqlite3.Connection) -> Spent:
        ((accounting, count, epsilon, delta),) = db.execute("SELECT * FROM spent").fetchall()
        (last,) = db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchone()
        spent = Spent(Fraction(epsilon), Fraction(delta))
        if accounting != "basic" or count != last or min(spent.epsilon, spent.delta) < 0:
            raise ValueError("its totals do not match its entries")
        return spent

    @contextmanager
    def _transaction(self, mode: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        uri = f"{self._path.absolute().as_uri()}?mode=rw"  # rw: a lost ledger is not made anew
        try:
            opened = sqlite3.connect(uri, timeout=_WAIT_SECONDS, isolation_level=None, uri=True)
            with closing(opened) as db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute(f"BEGIN {mode}")
                self._verify(db)
                yield db
                db.execute("COMMIT")
        except (sqlite3.Error, ValueError, TypeError, KeyError, ArithmeticError) as error:
            passing = ("BUSY", "FULL", "READONLY", "CANTOPEN", "IOERR", "PERM")
            if any(word in getattr(error, "sqlite_errorname", "") for word in passing):
                problem = f"cannot be used ({error}). Check that it is there and can be written."
            else:
                problem = f"is damaged ({error}). Restore it from a backup."
            raise OperationalError(
                f"The ledger {self._path} {problem} No private query is answered until then."
            ) from None

    def _verify(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise ValueError("it is empty or is no dpsql ledger")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
            raise OperationalError(
                f"The ledger {self._path} has format {version}, and this dpsql reads format "
                f"{FORMAT_VERSION}. Upgrade dpsql."
            )
        if not self._verified and db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise ValueError("some of its pages are not whole")
        self._verified = True

    def _create(self) -> None:
        """Link a finished file into place, so that an empty one always means damage."""
        draft = self._path.with_name(f".{self._path.name}.{uuid.uuid4().hex}")
        try:
            with closing(sqlite3.connect(draft)) as db:
                db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
            os.link(draft, self._path)
        except FileExistsError:  # another process was first
            return
        except (OSError, sqlite3.Error) as error:
            raise OperationalError(
                f"The ledger {self._path} cannot be created ({error}). Set `ledger` under "
                "[budget] to a file in a folder that exists and can be written."
            ) from None
        finally:
            if os.path.lexists(draft):
                draft.unlink()
        message = f"Created the ledger {self._path}: the budget starts whole."
        warnings.warn(message, errors.Warning, stacklevel=2)


def _too_dear(cost: Cost, budget: Budget) -> BudgetError:
    left = budget.remaining
    if cost.delta > left.delta and left.epsilon:
        way = "Ask for less δ, or group by keys that are declared or listed, which need none."
    elif left.epsilon:
        way = f"Ask for less, as in  SET epsilon = {left.epsilon!r}"
    else:
        way = "Paid answers can still be shown again with `dpsql history`."
    return BudgetError(
        f"The budget cannot pay for this query. It costs {cost}; what remains is "
        f"ε = {left.epsilon:.10g}, δ = {left.delta:.10g}.\n{way}\nNothing was charged."
    )


def _to_json(value: object) -> str:
    return json.dumps(
        value, default=lambda v: {"decimal": str(v)} if type(v) is Decimal else str(v)
    )


def _from_json(text: str) -> Any:
    return json.loads(text, object_hook=lambda o: Decimal(o["decimal"]) if "decimal" in o else o)
