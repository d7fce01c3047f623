"""A few places that analysts wait for. Whoever has the fewest is served first."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOOK_SECONDS = 0.05


class FairPlaces:
    def __init__(self, places: int) -> None:
        self.places, self._changed = places, threading.Condition()
        self._held = Counter[int]()
        self._waiting: list[tuple[int, object]] = []

    def take(self, analyst: int, check: Callable[[], None]) -> None:
        """Wait for a place, until `check` raises."""
        with self._changed:
            self._waiting.append(ours := (analyst, object()))
            try:
                while self._next() is not ours:
                    check()
                    self._changed.wait(_LOOK_SECONDS)
            finally:
                self._waiting.remove(ours)
                self._changed.notify_all()
            self._held[analyst] += 1

    def free(self, analyst: int) -> None:
        with self._changed:
            self._held[analyst] -= 1
            self._changed.notify_all()

    @contextmanager
    def taken(self, analyst: int, check: Callable[[], None]) -> Iterator[None]:
        self.take(analyst, check)
        try:
            yield
        finally:
            self.free(analyst)

    def wait_until_free(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._held.total())

    def _next(self) -> tuple[int, object] | None:
        """No analyst has more than half, which leaves some for the others."""
        first = min(self._waiting, key=lambda each: self._held[each[0]])
        has_room = self._held.total() < self.places
        return first if has_room and self._held[first[0]] < max(1, self.places // 2) else None
