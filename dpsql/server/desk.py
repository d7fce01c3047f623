"""All that a served analyst can ask. Each method blocks, and is run through `Desk.do`."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from dpsql.analysis.syntax.statements import Explain, Query, Set, classify
from dpsql.answer import Answer
from dpsql.curator.attempt import Served, attempt
from dpsql.curator.curator import Curator
from dpsql.deadline import Halt
from dpsql.errors import OperationalError, RefusedError
from dpsql.ledger import Account, Analyst, Analysts, Claim
from dpsql.policy.load import load
from dpsql.privacy.accounting import Cost, changed
from dpsql.rewrite.forecast import Preview
from dpsql.session.catalog import catalog_of

_Result = TypeVar("_Result")
log = logging.getLogger("dpsql.server")


class Desk:
    def __init__(self, curator: Curator) -> None:
        self._curator, self.halt = curator, Halt()
        self._served = Served(lambda error: log.error("%s", error), self.halt)
        self.serving = curator.policy.server
        self.catalog = catalog_of(curator.policy, curator.schema)
        self._policy_seen: object = None  # the state of its file when that was last read

    def do(self, work: Callable[[], _Result]) -> _Result:
        """Within the time limit, and with no error that only the owner may read."""
        return attempt(self._curator.policy, work, self._served)

    def analyst(self, digest: str) -> Analyst | None:
        """The ledger is asked each time, so a change of tokens takes effect at once."""
        if found := Analysts(self._curator.ledger).holding(digest):
            self._require_same_policy()
        return found

    def account(self, analyst: Analyst, claim: Claim | None = None) -> Account:
        return Account(self._curator.ledger, analyst, claim)

    def query(
        self, account: Account, sql: str, parameters: Sequence[object], offer: Cost, pace: "Pace"
    ) -> tuple[Answer, bool]:
        """The answer, and whether it had been paid for before."""
        if paid := account.paid_answer():
            return paid, True
        if isinstance(found := _statement(sql), Explain):
            return self.explain(sql, parameters, offer), False
        payer = _Paying(account, pace, self.serving.min_epsilon)
        return self._curator.answer(found.text, parameters, offer, payer), False

    def explain(self, sql: str, parameters: Sequence[object], offer: Cost) -> Answer:
        return self._curator.explain(_statement(sql).text, parameters, offer, translated=False)

    def preview(self, sql: str, epsilons: Sequence[float], delta: float | None) -> list[Preview]:
        query, offers = _statement(sql).text, [self.offer(each, delta) for each in epsilons]
        return [self._curator.preview(query, offer) for offer in offers]

    def offer(self, epsilon: float | None, delta: float | None) -> Cost:
        return changed(self.catalog.query, epsilon, delta)

    def pace(self) -> "Pace":
        return Pace(self.serving.time_step, self.halt.called)

    def _require_same_policy(self) -> None:
        """An owner who lowers the budget or hides a column must not find that ignored."""
        policy, state = self._curator.policy, object()
        with suppress(OSError):
            stat = os.stat(policy.place.file)
            state = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if state != self._policy_seen:
            if load(policy.place.file) != policy:
                raise OperationalError("The policy has changed. Restart the server to use it.")
            self._policy_seen = state


class Pace:
    """Rounds the time that one query takes up to a step."""

    def __init__(self, step: float, halted: threading.Event) -> None:
        self._step, self._halted, self._start = step, halted, time.monotonic()
        self._has_ended = False

    def wait(self) -> None:
        if self._step:
            self._halted.wait(self._step - (time.monotonic() - self._start) % self._step)

    def end(self) -> None:
        if not self._has_ended:
            self.wait()
        self._has_ended = True


@dataclass(frozen=True)
class _Paying:
    """Once rows are read, a write to the ledger waits for a step too: other requests can see it."""

    account: Account
    pace: Pace
    min_epsilon: float

    def charge(self, cost: Cost, query: str, parameters: Sequence[object]) -> int:
        if cost.epsilon < self.min_epsilon:
            reason = f"this server takes no query below ε = {self.min_epsilon!r}"
            raise RefusedError(reason, hint=f"Write  SET epsilon = {self.min_epsilon!r}")
        return self.account.charge(cost, query, parameters)

    def add_delta(self, id_: int, delta: float) -> bool:
        self.pace.wait()
        return self.account.add_delta(id_, delta)

    def keep(self, id_: int, answer: Answer) -> None:
        self.pace.end()
        self.account.keep(id_, answer)


def _statement(sql: str) -> Query | Explain:
    if isinstance(found := classify(sql), Set):
        hint = "Send `epsilon` and `delta` with each query."
        raise RefusedError("a server keeps no setting between requests", hint=hint)
    return found
