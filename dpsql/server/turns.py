"""Queries take turns on the machine, so that none can slow another down or feel its load.

Each query has a clock of its own, which runs only in its turns. Its time limit and the time at
which it is answered are on that clock. Who has the next turn depends only on who is waiting, and
on the turns that they have had. The server's own work takes turns too, or its replies would show
the load.
"""

import selectors
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Protocol

TURN_SECONDS = 0.025
_BRIEF_SECONDS = 0.25
SERVER = 0  # stands for it among the analysts' ids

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
        self._used: dict[int, float] = {}  # each analyst's seconds, raised to the floor at a wait
        self._floor = 0.0  # what the latest turn's analyst had used, so that no time is saved up

    @contextmanager
    def turn(self, clock: Clock, process: Pausable | None = None) -> Iterator[None]:
        """The process runs during the block, and is paused after it."""
        with self._lock:
            self._used[clock.analyst] = max(self._used.get(clock.analyst, 0), self._floor)
            self._waiting.append((clock.analyst, ours := threading.Event()))
            if not self._is_taken:
                self._hand_on()
        ours.wait()
        with ExitStack() as ending:
            ending.callback(self._end, clock, time.monotonic())
            if process:
                ending.callback(process.pause)
                process.resume()
            yield

    def _end(self, clock: Clock, start: float) -> None:
        with self._lock:
            clock.seconds += (seconds := time.monotonic() - start)
            self._used[clock.analyst] += seconds
            self._hand_on()

    def _hand_on(self) -> None:
        self._is_taken = bool(self._waiting)
        if self._waiting:
            first = min(self._waiting, key=lambda each: self._used[each[0]])
            self._waiting.remove(first)
            self._floor = max(self._floor, self._used[first[0]])
            first[1].set()


class InTurns(selectors.DefaultSelector):
    """Makes an event loop work only in turns of its own. It leaves a turn to wait for events."""

    def __init__(self, turns: Turns) -> None:
        super().__init__()
        self._turns, self._turn = turns, ExitStack()
        self._ends = 0.0

    def select(self, timeout: float | None = None) -> list[_Event]:
        if time.monotonic() < self._ends and ((events := super().select(0)) or timeout == 0):
            return events
        self._turn.close()
        super().select(timeout)
        self._turn.enter_context(self._turns.turn(Clock(SERVER)))
        self._ends = time.monotonic() + TURN_SECONDS
        return super().select(0)

    def close(self) -> None:
        self._turn.close()
        super().close()


class AllAtOnce:
    """For analysts who are trusted with timing. A clock counts its share of the time."""

    def __init__(self) -> None:
        self._running: set[int] = set()

    @contextmanager
    def turn(self, clock: Clock, process: Pausable | None = None) -> Iterator[None]:
        self._running.add(id(clock))
        try:
            if process:
                process.resume()  # a new one starts paused
            start = time.monotonic()
            yield
            clock.seconds += (time.monotonic() - start) / len(self._running)
        finally:
            self._running.remove(id(clock))


@contextmanager
def brief_turn(turns: Turns | AllAtOnce, analyst: int) -> Iterator[None]:
    """A turn that ends soon though the block goes on, as when it waits for a locked ledger."""
    turn, lock = ExitStack(), threading.Lock()

    def end() -> None:
        with lock:
            turn.close()

    timer = threading.Timer(_BRIEF_SECONDS, end)
    turn.enter_context(turns.turn(Clock(analyst)))
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        end()
