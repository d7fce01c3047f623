"""See one request through a worker: charge it, hold it to public times, and record incidents.

A *private span* is all the work for one noisy table. Nothing of how it ended is acted on before
its allowance has passed, which follows from public facts. If it has not ended by then, that is an
*overrun*, and it is held until twice the allowance, and so on: the doubling of Askarov, Zhang and
Myers (DOI 10.1145/1866307.1866341). What comes after a span is post-processing, and is not held.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from dpsql.curator.attempt import cause_of, charge
from dpsql.curator.curator import UNKEPT
from dpsql.errors import Error, OperationalError, RefusedError
from dpsql.ledger import Account
from dpsql.privacy.accounting import exact
from dpsql.server.lease import Crashed, Lease, Workforce, leased
from dpsql.server.messages import AddDelta, Begin, Charge, End, Reply, Request
from dpsql.server.pool import GRACE_SECONDS
from dpsql.stops import Cancelled, Incident, OutOfMemory, OutOfTime

MOST_OVERRUNS = 6  # one more is an incident
MOST_QUERIES = 500  # that a budget buys, unless the policy has a `min_epsilon`

_OVERRUNS_OF_CHANCE = 2  # each later one doubles the analyst's allowances
_PRIVATE_SHARE = 0.9  # of the time limit, by which the spans end; the rest is for the release
_ABANDONED_SECONDS = 1.0  # that a free query may still take, which is less than a new worker does

log = logging.getLogger("dpsql.server")


class Job:
    """Any thread may set `cancelled` or `abandoned`."""

    def __init__(self, force: Workforce, account: Account) -> None:
        self.account, self.cancelled = account, False
        self.abandoned = False  # its client has gone
        self._force, self._serving = force, force.setup.policy.server
        self._arrived, self._has_ended = time.monotonic(), False
        self._lease: Lease | None = None
        self._entry: int | None = None
        self._overruns = account.analyst.overruns

    def run(self, request: Request) -> Reply:
        """Raises what `attempt` turns into the analyst's error."""
        with leased(self._force, self.account.analyst.id, self._check) as lease:
            self._lease = lease
            reply = lease.open() or self._converse(lease, request)
        if reply.for_owner:
            log.error("%s", reply.for_owner)
        return self._kept(reply)

    def end(self) -> None:
        """Wait for the policy's next `time_step`, once."""
        if not self._has_ended:
            self._wait_for_step()
        self._has_ended = True

    def _converse(self, lease: Lease, request: Request) -> Reply:
        lease.send(request)
        while True:
            match message := self._next(lease):
                case Reply():
                    return message
                case Charge():
                    lease.send(self._charge(lease, message))
                case Begin(allowance):
                    with self._engine_alone():
                        self._span(lease, allowance)

    def _next(self, lease: Lease) -> object:
        """Outside a span. A limit on the whole process may have been met for what a span left."""
        try:
            return lease.receive(self._serving.time_limit)
        except (OutOfMemory, Crashed) as error:
            if self._entry is None:
                raise
            self._incident(_cause(error))

    def _charge(self, lease: Lease, asked: Charge) -> int:
        try:
            self._admit(asked, self._spans_end - lease.clock.seconds)
            self._entry = charge(
                lambda: self.account.charge(asked.cost, asked.query, asked.parameters)
            )
            return self._entry
        except Error:
            lease.send(None)
            lease.receive(self._serving.time_limit)  # so that the worker can be used again
            raise

    def _admit(self, asked: Charge, seconds_left: float) -> None:
        if self.abandoned or self.cancelled:
            raise Cancelled
        self._record()  # nobody pays again before all that they have seen is counted
        least = self._serving.min_epsilon or _share_of(self.account.analyst.allowance.epsilon)
        if asked.cost.epsilon < least:
            reason = f"this server takes no paid query from you below ε = {least!r}"
            raise RefusedError(reason, hint=f"Write  SET epsilon = {least!r}")
        if asked.allowance > seconds_left:
            raise RefusedError(
                f"this query could take {asked.allowance:,.3g} s on tables of this size, and the "
                f"time limit is {self._serving.time_limit:g} s",
                hint="Simplify it, or ask the owner to raise time_limit under [engine].",
            )

    @contextmanager
    def _engine_alone(self) -> Iterator[None]:
        """Another engine works on while a worker is paused, so it runs one span at a time."""
        if not self._force.setup.policy.url or self._serving.trust_analysts_with_timing:
            yield
            return
        places, analyst = self._force.remote_engine, self.account.analyst.id
        places.take(analyst, self._check)
        try:
            yield
        except BaseException:  # the worker is about to be ended, and needs time to stop the engine
            threading.Timer(GRACE_SECONDS, places.free, [analyst]).start()
            raise
        places.free(analyst)

    def _span(self, lease: Lease, allowance: float) -> None:
        if lease.clock.seconds + allowance > self._spans_end:  # public work has used the time up
            raise OutOfTime
        lease.send(None)
        while isinstance(message := self._held(lease, allowance), AddDelta):
            lease.send(self._add_delta(message.delta))
        if message != End():
            self._incident(getattr(message, "failure", "broke off"))
        lease.send(None)

    def _held(self, lease: Lease, allowance: float) -> object:
        """The next message of a span, at a time that shows only how many doublings it took."""
        start, end = lease.clock.seconds, self._spans_end
        allowance *= 2 ** max(0, self._overruns - _OVERRUNS_OF_CHANCE)
        try:
            if self._serving.trust_analysts_with_timing:
                return lease.receive(end)
            if (message := lease.receive_at(min(start + allowance, end))) is None:
                self._overrun()
            while message is None and lease.clock.seconds < end:
                message = lease.receive_at(min(start + (allowance := 2 * allowance), end))
            if message is None:
                raise OutOfTime
            return message
        except (OutOfTime, OutOfMemory, Crashed) as error:
            self._force.check_running()
            self._incident(_cause(error))

    def _add_delta(self, delta: float) -> bool:
        """Other requests can see it, which is why it too is held."""
        assert self._entry is not None
        self._wait_for_step()
        try:
            return self.account.add_delta(self._entry, delta)
        except OperationalError as error:  # the query goes on without it
            log.error("%s", error)
            return False

    def _overrun(self) -> None:
        entry, account, counts = self._entry, self.account, list[int]()
        assert entry is not None

        def suspend_if_too_many() -> None:
            if counts[0] > MOST_OVERRUNS:
                self._suspension(f"overran its time more than {MOST_OVERRUNS} times")()

        log.warning("Overrun: query %d of %s.", entry, account.analyst.name)
        self._record(lambda: counts.append(account.record_overrun(entry)), suspend_if_too_many)
        if counts[0] > MOST_OVERRUNS:
            raise Incident(account.analyst.name)

    def _incident(self, cause: str) -> NoReturn:
        self._record(self._suspension(cause))
        raise Incident(self.account.analyst.name)

    def _suspension(self, cause: str) -> Callable[[], None]:
        """Tell the owner, and give the write that suspends the analyst."""
        assert self._entry is not None
        name = self.account.analyst.name
        log.error("Incident: query %d of %s %s. See `dpsql history`.", self._entry, name, cause)
        entry = self._entry
        return lambda: self.account.record_incident(entry, cause)

    def _record(self, *writes: Callable[[], object]) -> None:
        self._force.unrecorded.write(self.account.analyst.id, *writes)

    def _kept(self, reply: Reply) -> Reply:
        if reply.kept is None or self._entry is None:
            return reply
        self.end()
        try:
            self.account.keep_text(self._entry, reply.kept)
        except OperationalError as error:  # it is paid for, so it is still due
            log.error("%s", error)
            body = json.loads(reply.body)
            return Reply.of(body | {"notes": [*body["notes"], UNKEPT]})
        return reply

    def _check(self) -> None:
        self._force.check_running()
        seconds = self._lease.clock.seconds if self._lease else _ABANDONED_SECONDS
        is_unwanted = self.abandoned and self._entry is None and seconds >= _ABANDONED_SECONDS
        if self.cancelled or is_unwanted:
            raise Cancelled

    def _wait_for_step(self) -> None:
        if step := self._serving.time_step:
            self._force.halt.called.wait(step - (time.monotonic() - self._arrived) % step)

    @property
    def _spans_end(self) -> float:
        return _PRIVATE_SHARE * self._serving.time_limit


def _share_of(epsilon: float) -> float:
    return float(exact(epsilon) / MOST_QUERIES)


def _cause(error: Exception) -> str:
    return "ended its worker's process" if isinstance(error, Crashed) else cause_of(error)
