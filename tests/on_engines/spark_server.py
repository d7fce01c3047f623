"""Spark in the tests' own process, and a Spark Connect server in its JVM."""

import os
import socket
from contextlib import contextmanager
from dataclasses import replace

from support import BOUNDLESS, EXACT

import dpsql

# The tables are tiny, so Java's second compiler would cost more time than it saves.
QUICK_JAVA = "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"


class Local:
    name, label, url = "Spark", "spark", "spark:local[2]"

    def __init__(self):
        os.environ.setdefault("JAVA_TOOL_OPTIONS", QUICK_JAVA)

    def moved(self, policy):
        return replace(policy, url=self.url)

    def move(self, policy):
        """Spark reads the policy's files where they are."""
        text = policy.read_text(encoding="utf-8")
        policy.write_text(f'[engine]\nurl = "{self.url}"\n{text}', encoding="utf-8")

    def session(self):
        """A new session, such as an owner would have."""
        from dpsql.engines.spark.calls import call
        from dpsql.engines.spark.launch import session_on

        return call(lambda: session_on("local[2]", None)).newSession()


class Connect(Local):
    def __init__(self):
        super().__init__()
        self._classic, self.port = super().session(), unused_port()
        self.url = f"sc://127.0.0.1:{self.port}"
        self._service = self._object("org.apache.spark.sql.connect.service.SparkConnectService")

    def start(self):
        conf = self._classic._jsc.sc().conf()
        conf.set("spark.connect.grpc.binding.address", "127.0.0.1")
        conf.set("spark.connect.grpc.binding.port", str(self.port))
        self._service.start(self._classic._jsc.sc())

    def stop(self):
        none = self._object("scala.None")
        self._service.stop(none, none)
        self._service.server().awaitTermination()

    def session(self):
        from pyspark.sql.connect.session import SparkSession

        return SparkSession(self.url)

    def _object(self, name):
        return getattr(getattr(self._classic._jvm, f"{name}$"), "MODULE$")


@contextmanager
def connect_server():
    server = Connect()
    server.start()
    try:
        yield server
    finally:
        server.stop()


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def policy_of(folder, source, more='unit = "id"\nmax_rows = 1', url=Local.url, engine=""):
    """A policy of one table, t."""
    address = f'url = "{url}"\n' * bool(url)
    text = f"[engine]\n{address}{engine}\n{BOUNDLESS}[tables.t]\nsource = '{source}'\n{more}\n"
    (folder / "dpsql.toml").write_text(text, encoding="utf-8")
    return folder / "dpsql.toml"


def rows(con: dpsql.Connection, sql):
    return con.cursor().execute(sql, epsilon=EXACT, delta=1e-6).fetchall()


def count(con, where="TRUE"):
    return rows(con, f"SELECT COUNT(*) FROM t WHERE {where}")[0][0]
