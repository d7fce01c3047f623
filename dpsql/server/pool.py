"""The server's workers: started when they are needed, lent to one query at a time, and ended."""

import itertools
import multiprocessing
import os
import shutil
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil

from dpsql.server import children
from dpsql.server.capacity import Capacity

_CONTEXT = multiprocessing.get_context("spawn")  # a fork would copy locks that threads hold
_GRACE_SECONDS = 3.0
_LOOK_SECONDS = 0.05


class Worker:
    def __init__(self, folder: str) -> None:
        self.folder, self.is_open = folder, False  # open: it has read the policy's sources
        os.mkdir(folder)
        self._child, self.pipe = _start(children.begin_worker)
        self._process = psutil.Process(self._child.pid)
        self.pid = self._process.pid

    def pause(self) -> None:
        with suppress(psutil.Error):
            self._process.suspend()

    def resume(self) -> None:
        with suppress(psutil.Error):
            self._process.resume()

    def memory(self) -> int:
        with suppress(psutil.Error):
            return int(self._process.memory_info().rss)
        return 0

    def kill(self) -> None:
        children.end(self._process, 0)

    def end(self, grace: float) -> None:
        self.pipe.close()
        children.end(self._process, grace)
        self._child.join()
        shutil.rmtree(self.folder, ignore_errors=True)


class Pool:
    def __init__(self, capacity: Capacity, folder: str, *, has_remote_engine: bool) -> None:
        self._capacity, self._folder, self._numbers = capacity, folder, itertools.count()
        self._grace = _GRACE_SECONDS if has_remote_engine else 0.0
        self._cleaner, self._to_cleaner = _start(children.begin_cleaner, folder, self._grace)
        self._changed = threading.Condition()
        self._idle: list[Worker] = []
        self._held = Counter[int]()  # places, by analyst
        self._waiting: list[tuple[int, object]] = []

    def take(self, analyst: int, check: Callable[[], None]) -> Worker | None:
        """Wait for a place, until `check` raises. With it comes an idle worker, if there is one."""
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
            return self._idle.pop() if self._idle else None

    def give_back(self, analyst: int, worker: Worker | None) -> None:
        with self._changed:
            if worker:
                self._idle.append(worker)
            self._held[analyst] -= 1
            self._changed.notify_all()

    def start(self) -> Worker:
        worker = Worker(os.path.join(self._folder, f"worker-{next(self._numbers)}"))
        with self._changed, suppress(OSError):
            self._to_cleaner.send(worker.pid)
        return worker

    def end(self, worker: Worker) -> None:
        worker.end(self._grace)

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._held.total())
            while self._idle:
                self.end(self._idle.pop())
        self._to_cleaner.close()
        self._cleaner.join()

    def _next(self) -> tuple[int, object] | None:
        """The first to come, of the analysts who have the fewest places."""
        first = min(self._waiting, key=lambda each: self._held[each[0]])
        has_room = self._held.total() < self._capacity.workers
        return first if has_room and self._held[first[0]] < self._capacity.workers_each else None


def _start(
    begin: Callable[..., None], *arguments: object
) -> tuple[multiprocessing.process.BaseProcess, Connection]:
    ours, theirs = _CONTEXT.Pipe()
    with theirs:
        child = _CONTEXT.Process(target=begin, args=(theirs, *arguments))
        child.start()
    return child, ours
