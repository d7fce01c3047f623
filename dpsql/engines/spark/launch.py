"""Start Spark's driver in a JVM beside this process. PySpark has one for all its sessions."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from dpsql.engines.folders import private_folder
from dpsql.engines.spark.calls import Session
from dpsql.errors import OperationalError

_LEAST_HEAP = 512 * 2**20  # Spark does not start with much less
_HEAP_OF_LIMIT = 0.75  # the rest is for Python, and for the JVM itself
_HEAP_OF_MACHINE = 0.25
_CONNECT_SECONDS = 5
_SHARED_PORT, _SHARED_SECRET = "PYSPARK_GATEWAY_PORT", "PYSPARK_GATEWAY_SECRET"  # PySpark's own

_starting = threading.Lock()


def session_on(master: str, memory_limit: int | None) -> Session:
    """A session of the context that this process has, which is started if there is none."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    with _starting:
        _forget_if_lost()
        if (context := SparkContext._active_spark_context or _shared()) is None:
            context = _start(master, memory_limit)
        elif context.master != master and not (is_local(context.master) and is_local(master)):
            raise OperationalError(
                "This process already runs Spark on another master than engine.url names, and can "
                "have only one. Pass that session as `spark=`, or use another process."
            )
        return SparkSession(context)


def sharing_environment() -> dict[str, str]:
    """Variables by which another process uses this one's driver, if it has one, and starts none.

    A second driver would take as much memory again, and would find a cluster's cores taken.
    """
    from pyspark import SparkContext

    if (gateway := SparkContext._gateway) is None:
        return {}
    given = gateway.gateway_parameters
    return {_SHARED_PORT: str(given.port), _SHARED_SECRET: given.auth_token}


def is_local(master: str) -> bool:
    return master.partition("[")[0] == "local"


def _shared() -> Any:
    """The context of the process that shares its driver with this one, for as long as that runs."""
    from py4j.protocol import Py4JError
    from pyspark import SparkConf, SparkContext

    if _SHARED_PORT not in os.environ:
        return None
    try:
        SparkContext._ensure_initialized()
    except (Py4JError, OSError):
        del os.environ[_SHARED_PORT]
        return None
    java = SparkContext._jvm
    context = java.JavaSparkContext(java.org.apache.spark.SparkContext.getOrCreate())
    return SparkContext(jsc=context, conf=SparkConf(_jconf=context.getConf()))


def _forget_if_lost() -> None:
    from pyspark import SparkContext

    process = getattr(SparkContext._gateway, "proc", None)
    context = SparkContext._active_spark_context
    is_dead = process is not None and process.poll() is not None
    if SparkContext._gateway and process is None and _SHARED_PORT in os.environ:
        is_dead = not _answers(f"127.0.0.1:{os.environ[_SHARED_PORT]}")
    if context is not None and (is_dead or context._jsc.sc().isStopped()):
        if is_dead:
            context._jsc = None
        context.stop()
    if is_dead:
        if process is not None:
            with suppress(OSError):
                process.stdin.close()
        SparkContext._gateway.close()
        SparkContext._gateway = SparkContext._jvm = None


def _start(master: str, memory_limit: int | None) -> Any:
    from pyspark import SparkConf, SparkContext

    if master.startswith("spark://") and not any(map(_answers, master[8:].split(","))):
        raise OperationalError(
            "No Spark master answers at engine.url. Check its host and port, and that it is up."
        )
    settings = _settings(master, memory_limit).items()
    if SparkContext._gateway is None:
        SparkContext._ensure_initialized(gateway=_java(SparkConf(False).setAll(settings)))
    return SparkContext(conf=SparkConf().setAll(settings))


def _java(conf: object) -> object:
    """Its output is dropped, as its log can quote a row."""
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    home = os.environ.get("JAVA_HOME")
    if shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        with suppress(PySparkRuntimeError):
            return launch_gateway(conf, dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL))
        raise OperationalError(
            "Spark's JVM did not start. Check that Java is version 17 or newer, and that "
            "engine.url names a master that Spark knows."
        )
    raise OperationalError("Spark needs Java 17 or newer. Install it, or set JAVA_HOME to it.")


def _settings(master: str, memory_limit: int | None) -> dict[str, str]:
    folder, _ = private_folder(_settings)  # until the process ends
    settings = {
        "master": master,
        "app.name": "dpsql",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "driver.memory": f"{_heap(memory_limit) // 2**20}m",
        "driver.maxResultSize": "0",
        # Compiling takes most of a small query's time. With these, code is compiled only once.
        "sql.artifact.isolation.enabled": "false",
        "sql.codegen.cache.maxEntries": "1000",
        "sql.ui.explainMode": "simple",
        "sql.warehouse.dir": os.path.join(folder, "warehouse"),
    }
    if master.startswith("local"):
        settings |= {"driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1"}
    if is_local(master):
        threads = master.partition("[")[2].rstrip("]").partition(",")[0]
        settings |= {
            "local.dir": folder,
            "executor.killOnFatalError.depth": "0",  # a task that is out of memory ends alone
            "sql.shuffle.partitions": threads if threads.isdecimal() else str(os.cpu_count() or 1),
            "sql.adaptive.enabled": "false",
        }
    return {f"spark.{key}": value for key, value in settings.items()}


def _heap(memory_limit: int | None) -> int:
    if memory_limit:
        return max(int(_HEAP_OF_LIMIT * memory_limit), _LEAST_HEAP)
    with suppress(AttributeError, ValueError):
        machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return max(int(_HEAP_OF_MACHINE * machine), 2 * _LEAST_HEAP)
    return 4 * _LEAST_HEAP


def _answers(address: str) -> bool:
    """Spark itself would try for a minute."""
    with suppress(OSError, ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port:
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
            return True
    return False
