"""The time that one query has, and the ways in which its work is stopped when that is up.

A deadline belongs to the thread that runs the query, so no other query is touched. Python's work
stops at the next `check`, and DuckDB's is interrupted from a thread that sleeps until then.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from dpsql.stops import OutOfTime

_REPEAT_SECONDS = 0.02  # DuckDB forgets an interrupt that comes just before a statement


class _Deadline:
    def __init__(self) -> None:
        self.passed = False
        self.interrupts: list[Callable[[], None]] = []
        self.lock = threading.Lock()  # so that none is called after it is taken off the list
        self.ended = threading.Event()

    def start(self, seconds: float) -> None:
        threading.Thread(target=self.watch, args=[seconds], daemon=True).start()

    def watch(self, seconds: float) -> None:
        while not self.ended.wait(seconds):
            self.passed, seconds = True, _REPEAT_SECONDS
            with self.lock:
                for interrupt in self.interrupts:
                    interrupt()


class Halt:
    """Once it is called, the time is up for all work that is or will be under it."""

    def __init__(self) -> None:
        self.called = threading.Event()
        self.running: set[_Deadline] = set()

    def __call__(self) -> None:
        self.called.set()
        for deadline in self.running.copy():
            deadline.start(0)


_current: ContextVar[_Deadline | None] = ContextVar("deadline", default=None)
_told: ContextVar[Callable[[bool], object]] = ContextVar("told", default=lambda _: None)


@contextmanager
def within(seconds: float, halt: Halt | None = None) -> Iterator[None]:
    """Give the block that long, in place of any earlier deadline. It may be infinite."""
    deadline, running = _Deadline(), halt.running if halt else set()
    before = _current.set(deadline)
    try:
        running.add(deadline)
        if halt and halt.called.is_set():
            raise OutOfTime
        if seconds < threading.TIMEOUT_MAX:
            deadline.start(seconds)
        yield
    finally:
        _current.reset(before)
        running.discard(deadline)
        deadline.ended.set()


@contextmanager
def set_aside() -> Iterator[None]:
    """For work that no query chose and that must end, such as opening a version of a source."""
    tell = _told.get()
    tell(True)
    try:
        with within(math.inf):
            yield
    finally:
        tell(False)


@contextmanager
def telling(tell: Callable[[bool], object]) -> Iterator[None]:
    """Tell whoever else keeps the time when work that is set aside begins, and when it ends."""
    before = _told.set(tell)
    try:
        yield
    finally:
        _told.reset(before)


def check() -> None:
    if (deadline := _current.get()) and deadline.passed:
        raise OutOfTime


@contextmanager
def interrupted_by(interrupt: Callable[[], None]) -> Iterator[None]:
    """Call `interrupt` while the time is up. However the block then fails, it is for that."""
    check()
    deadline = _current.get() or _Deadline()
    with deadline.lock:
        deadline.interrupts.append(interrupt)
    try:
        yield
    except Exception:
        check()
        raise
    finally:
        with deadline.lock:
            deadline.interrupts.remove(interrupt)
