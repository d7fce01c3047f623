"""Where a server's other processes begin, and how they are ended. It imports little."""

import shutil
import signal
import time
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil


def begin_worker(pipe: Connection) -> None:
    ignore_signals()
    from dpsql.server.worker import work

    work(pipe)


def begin_cleaner(pipe: Connection, folder: str, grace: float) -> None:
    """Be told of each worker. Once the server has gone, even by a kill, leave nothing of them.

    A paused worker cannot notice that by itself.
    """
    ignore_signals()
    workers = list[psutil.Process]()
    with suppress(EOFError, OSError):
        while True:
            with suppress(psutil.Error):
                workers.append(psutil.Process(pipe.recv()))
            workers = [worker for worker in workers if worker.is_running()]
    for worker in workers:
        let_finish(worker, grace)
        with suppress(psutil.Error):
            worker.kill()
    shutil.rmtree(folder, ignore_errors=True)


def let_finish(worker: psutil.Process, grace: float) -> None:
    """Give a worker whose pipe is closed some seconds to stop another engine's work."""
    with suppress(psutil.Error, OSError):
        worker.resume()
        until = time.monotonic() + grace
        # Waiting for the process would take its status from its parent.
        while time.monotonic() < until and worker.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)


def ignore_signals() -> None:
    """Ctrl-C and SIGTERM can reach all of a server's processes. It ends the others itself."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
