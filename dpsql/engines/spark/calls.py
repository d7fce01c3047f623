"""Call Spark so that the call can be stopped, and so that nothing it says of a row gets out."""

import logging
import re
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from dpsql import deadline
from dpsql.errors import Error
from dpsql.stops import OutOfMemory

Session = Any  # a SparkSession, classic or Connect
Frame = Any  # a DataFrame of one
_Result = TypeVar("_Result")

_THREAD = "dpsql-spark"
_POLL_SECONDS, _PATIENCE_SECONDS = 0.05, 5
_MEMORY = re.compile(
    "OutOfMemoryError|UNABLE_TO_ACQUIRE_MEMORY|Not enough memory to build|maxResultSize"
)


class Fault(Exception):
    """Spark has failed. It holds Spark's name for the error, which quotes nothing, and no more."""

    def __init__(self, condition: str = "") -> None:
        super().__init__(condition)
        self.condition = condition


def call(work: Callable[[], _Result], session: Session = None) -> _Result:
    """Do the work on a thread of its own, and cancel its jobs at Ctrl-C or at the deadline.

    Spark keeps tags, job groups and the active session by thread, so the caller's stay as they are.
    """
    tag, done = f"dpsql-{uuid.uuid4().hex}", threading.Event()
    results: list[_Result] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            _quieten()
            if session is not None and is_classic(session):
                session.sparkContext.addJobTag(tag)  # no other thread could find a session's tag
            elif session is not None:
                session.addTag(tag)
                type(session)._active_session.session = session  # which is given its checkpoints
            results.append(work())
        except Error as error:
            errors.append(error)
        except Exception as error:
            errors.append(_withheld(error))
        finally:
            done.set()

    def cancel() -> None:  # again and again, as the work may yet start a job
        while not done.is_set():
            with suppress(Exception):
                if is_classic(session):
                    session.sparkContext.cancelJobsWithTag(tag)
                else:
                    session.interruptTag(tag)
            done.wait(4 * _POLL_SECONDS)

    deadline.check()
    try:
        _started(run)
        while not done.wait(_POLL_SECONDS):
            deadline.check()
    finally:
        if session is not None and not done.is_set():
            _started(cancel).join(_PATIENCE_SECONDS)
    if not results:
        raise errors[0] if errors else Fault
    return results[0]


def tidy(work: Callable[[], object]) -> None:
    """Free something, even if the time is up. A session that is lost has freed it already."""

    def run() -> None:
        with suppress(Exception):
            work()

    _started(run).join(_PATIENCE_SECONDS)


def is_classic(session: Session) -> bool:
    return "_jsparkSession" in vars(session)


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=_THREAD, daemon=True)
    thread.start()
    return thread


def _withheld(error: Exception) -> Exception:
    with suppress(Exception):  # its text is fetched from a JVM that may be gone
        if isinstance(error, MemoryError) or _MEMORY.search(text := str(error)):
            return OutOfMemory()
        if found := re.match(r"\[([A-Z_]+)[A-Z_.]*\]", text):
            return Fault(found[1])
    return Fault()


@cache
def _quieten() -> None:
    """PySpark logs an error's text as it builds the exception, and Py4J logs a lost connection."""
    from py4j.clientserver import FinalizerWorker
    from pyspark.logger import PySparkLogger

    def is_anothers(record: logging.LogRecord) -> bool:
        """The finalizer frees our objects later, when their JVM may be gone."""
        is_finalizer = isinstance(threading.current_thread(), FinalizerWorker)
        return record.threadName != _THREAD and not is_finalizer

    names = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")
    others = ("py4j.clientserver", "py4j.java_gateway", None)
    for logger in (*map(PySparkLogger.getLogger, names), *map(logging.getLogger, others)):
        logger.addFilter(is_anothers)
