"""Limits on rate and on work at once. Only the event loop calls these, so they need no lock."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from starlette.responses import Response

from dpsql.policy.server import Serving
from dpsql.server.replies import Rejected


class Rates:
    """A bucket for each analyst, which holds a second's requests and fills again in a second."""

    def __init__(self, per_second: int) -> None:
        self._most = per_second
        self._buckets: dict[int, tuple[float, float]] = {}  # what was left, and when

    def take(self, analyst: int) -> None:
        now = time.monotonic()
        left, then = self._buckets.get(analyst, (self._most, now))
        if (left := min(self._most, left + (now - then) * self._most)) < 1:
            raise _busy(f"The limit is {self._most:,} requests a second.")
        self._buckets[analyst] = (left - 1, now)


class Places:
    """How many of something each analyst has at once."""

    def __init__(self, each: int, what: str) -> None:
        self._each, self._what, self.held = each, what, Counter[int]()

    def take(self, analyst: int) -> None:
        if self.held[analyst] >= self._each:
            raise _busy(f"An analyst may have at most {self._each:,} {self._what} at once.")
        self.held[analyst] += 1

    def free(self, analyst: int) -> None:
        self.held[analyst] -= 1

    @contextmanager
    def taken(self, analyst: int) -> Iterator[None]:
        self.take(analyst)
        try:
            yield
        finally:
            self.free(analyst)


class Workers:
    """Has a thread for each place, so that no work waits behind other work."""

    def __init__(self, serving: Serving) -> None:
        self._most, self._places = serving.queries, Places(serving.queries_per_analyst, "queries")
        self._pool = ThreadPoolExecutor(serving.queries, thread_name_prefix="dpsql")
        self._by_key: dict[tuple[int, str | None], asyncio.Future[Response]] = {}

    async def run(self, analyst: int, work: Callable[[], Response], key: str | None) -> Response:
        """Work keeps its place until it ends, even if its caller has gone.

        A retry waits for the work with its idempotency key, and so finds that answer kept.
        """
        while key and (earlier := self._by_key.get((analyst, key))):
            await asyncio.wait([earlier])  # which yields even if that is done
        if self._places.held.total() >= self._most:
            raise _busy(f"The server runs at most {self._most:,} queries at once.")
        self._places.take(analyst)
        self._by_key[analyst, key] = started = asyncio.wrap_future(self._pool.submit(work))

        def ended(_: object) -> None:
            self._places.free(analyst)
            self._by_key.pop((analyst, key), None)

        started.add_done_callback(ended)
        return await asyncio.shield(started)

    def close(self) -> None:
        self._pool.shutdown()


def _busy(limit: str) -> Rejected:
    return Rejected(429, "busy", f"{limit} This request was not run. Try again shortly.")
