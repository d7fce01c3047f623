"""Limits on rate and on work at once. Only the event loop calls these, so they need no lock."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

from starlette.responses import Response

from dpsql.policy.server import Serving
from dpsql.server.replies import Rejected


class Rates:
    """A bucket for each caller, which holds a second's requests and fills again in a second."""

    def __init__(self, per_second: int) -> None:
        self._most = per_second
        self._buckets: dict[Hashable, tuple[float, float]] = {}  # what was left, and when

    def take(self, caller: Hashable) -> None:
        now = time.monotonic()
        left, then = self._buckets.get(caller, (self._most, now))
        if (left := min(self._most, left + (now - then) * self._most)) < 1:
            raise _busy(f"The limit is {self._most:,} requests a second.")
        self._buckets[caller] = (left - 1, now)


class Workers:
    """Has a thread for each place, so that no work waits behind other work."""

    def __init__(self, serving: Serving) -> None:
        self._serving, self._running, self._waiting = serving, Counter[int](), Counter[int]()
        self._pool = ThreadPoolExecutor(serving.queries, thread_name_prefix="dpsql")
        self._by_key: dict[tuple[int, str | None], asyncio.Future[Response]] = {}

    async def run(self, analyst: int, work: Callable[[], Response], key: str | None) -> Response:
        """Work keeps its place until it ends, even if its caller has gone.

        A retry waits for the work with its idempotency key, and so finds that answer kept.
        """
        while key and (earlier := self._by_key.get((analyst, key))):
            self._admit(self._waiting[analyst])
            self._waiting[analyst] += 1
            try:
                await asyncio.wait([earlier])  # which yields even if that is done
            finally:
                self._waiting[analyst] -= 1
        self._admit(self._running[analyst])
        if self._running.total() >= self._serving.queries:
            raise _busy(f"The server runs at most {self._serving.queries:,} queries at once.")
        self._by_key[analyst, key] = started = asyncio.wrap_future(self._pool.submit(work))
        self._running[analyst] += 1

        def ended(_: object) -> None:
            self._running[analyst] -= 1
            self._by_key.pop((analyst, key), None)

        started.add_done_callback(ended)
        return await asyncio.shield(started)

    def close(self) -> None:
        self._pool.shutdown()

    def _admit(self, already: int) -> None:
        if already >= (most := self._serving.queries_per_analyst):
            raise _busy(f"An analyst may run at most {most:,} queries at once.")


def _busy(limit: str) -> Rejected:
    return Rejected(429, "busy", f"{limit} This request was not run. Try again shortly.")
