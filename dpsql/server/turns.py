"""Queries take turns on the machine, so that none can slow another down or feel its load.

Each query has a clock of its own, which runs only in its turns. Its time limit and the time at
which it is answered are on that clock. Who has the next turn depends only on who is waiting.
The server's own work on connections takes turns too, or its replies would show the load.
"""

import itertools
import selectors
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Protocol

TURN_SECONDS = 0.025
SERVER = 0  # stands for it among the analysts' ids

_LINGER_SECONDS = 0.002
_Event = tuple[selectors.SelectorKey, int]


class Pausable(Protocol):
    def pause(self) -> None: ...

    def resume(self) -> None: ...


@dataclass
class Clock:
    analyst: int
    seconds: float = 0.0


class Turns:
    """One query at a time. Analysts get equal shares, however many queries each has."""

    def __init__(self) -> None:
        self._lock, self._is_taken = threading.Lock(), False
        self._waiting: list[tuple[int, threading.Event]] = []
        self._last: dict[int, int] = {}  # the number of each analyst's latest turn
        self._numbers = itertools.count(1)

    @contextmanager
    def turn(self, clock: Clock, process: Pausable | None = None) -> Iterator[None]:
        """The process runs during the block, and is paused after it."""
        with self._lock:
            self._waiting.append((clock.analyst, ours := threading.Event()))
            if not self._is_taken:
                self._hand_on()
        ours.wait()
        start = time.monotonic()
        try:
            if process:
                process.resume()
            yield
        finally:
            if process:
                process.pause()
            clock.seconds += time.monotonic() - start
            with self._lock:
                self._hand_on()

    def _hand_on(self) -> None:
        self._is_taken = bool(self._waiting)
        if self._waiting:
            first = min(self._waiting, key=lambda each: self._last.get(each[0], 0))
            self._waiting.remove(first)
            self._last[first[0]] = next(self._numbers)
            first[1].set()


class InTurns(selectors.DefaultSelector):
    """Makes an event loop work only in turns of its own. It leaves a turn to wait for events."""

    def __init__(self, turns: Turns) -> None:
        super().__init__()
        self._turns, self._turn = turns, ExitStack()
        self._ends = self._quiet = 0.0  # the turn; and its wait for a reply from a thread

    def select(self, timeout: float | None = None) -> list[_Event]:
        if (now := time.monotonic()) < self._ends:
            linger = max(0.0, self._quiet - now)
            is_due = timeout is not None and timeout <= linger
            if (events := super().select(timeout if is_due else linger)) or is_due:
                return self._lingering(events)
        self._turn.close()
        super().select(timeout)
        self._turn.enter_context(self._turns.turn(Clock(SERVER)))
        self._ends = time.monotonic() + TURN_SECONDS
        return self._lingering(super().select(0))

    def close(self) -> None:
        self._turn.close()
        super().close()

    def _lingering(self, events: list[_Event]) -> list[_Event]:
        if events:
            self._quiet = time.monotonic() + _LINGER_SECONDS
        return events


class AllAtOnce:
    """For analysts who are trusted with timing. A clock counts its share of the time."""

    def __init__(self) -> None:
        self._running: set[int] = set()

    @contextmanager
    def turn(self, clock: Clock, process: Pausable | None = None) -> Iterator[None]:
        self._running.add(id(clock))
        try:
            start = time.monotonic()
            yield
            clock.seconds += (time.monotonic() - start) / len(self._running)
        finally:
            self._running.remove(id(clock))
