"""A scratch PostgreSQL server, on loopback and in a temporary folder. The tests use it too."""

import glob
import itertools
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

import duckdb
import psycopg

READER, PASSWORD = "reader", "open-sesame"  # a role that may only SELECT
_TYPES = {"DOUBLE": "float8", "FLOAT": "real", "TINYINT": "smallint", "BLOB": "bytea"}
_TYPES |= {"HUGEINT": "numeric(38)", "UBIGINT": "numeric(20)", "TIMESTAMP_NS": "timestamp"}
_BLOCK = 2**20  # bytes


class Server:
    locale: Sequence[str] = ("--locale=C",)  # which compares texts fastest

    def __init__(self, folder: str, version: int) -> None:
        self.version, self._programs = version, installed()[version]
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://{READER}:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._folder, self._schemas = Path(folder), itertools.count()
        # The server will not run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        access = ("--auth-local=trust", "--auth-host=scram-sha-256", "--username=owner")
        self._run("initdb", "--no-sync", "--encoding=UTF8", *self.locale, *access)

    @classmethod
    @contextmanager
    def running(cls, version: int | None = None) -> Iterator[Self]:
        """By default, of the first version that is installed."""
        with tempfile.TemporaryDirectory(prefix="dpsql-pg-") as folder:
            server = cls(folder, version or next(iter(installed())))
            server.start()
            try:
                with server.as_owner() as owner:
                    owner.execute(f"CREATE ROLE {READER} LOGIN PASSWORD '{PASSWORD}'")
                yield server
            finally:
                server.stop()

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "--wait", "--log", self._folder / "log", "--options", options, "start")

    def stop(self) -> None:
        self._run("pg_ctl", "--wait", "--mode=immediate", "stop")

    def as_owner(self) -> psycopg.Connection[Any]:
        return psycopg.connect(
            host=str(self._folder), port=self.port, dbname="postgres", user="owner", autocommit=True
        )

    def new_schema(self) -> str:
        """The reader may SELECT from every table that is made in it."""
        name = f"world_{next(self._schemas)}"
        with self.as_owner() as owner:
            owner.execute(
                f"""CREATE SCHEMA {name}; GRANT USAGE ON SCHEMA {name} TO {READER};
                ALTER DEFAULT PRIVILEGES IN SCHEMA {name} GRANT SELECT ON TABLES TO {READER}"""
            )
        return name

    def load(self, file: Path, table: str) -> None:
        """Make a table of a large Parquet file, and leave the server no work to do on it later."""
        text = self._folder / "rows.csv"
        with duckdb.connect() as db, self.as_owner() as owner:
            rows = db.read_parquet(str(file))
            rows.write_csv(str(text), header=False)
            with owner.transaction(), text.open("rb") as lines:
                owner.execute(creation(table, rows))
                with owner.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, FREEZE)") as copy:
                    while block := lines.read(_BLOCK):
                        copy.write(block)
            text.unlink()
            owner.execute(f"VACUUM ANALYZE {table}")
            owner.execute("CHECKPOINT")

    def _run(self, program: str, *arguments: str | Path) -> None:
        command = [
            str(self._programs / program),
            "--pgdata",
            str(self._folder / "data"),
            *map(str, arguments),
        ]
        subprocess.run(command, check=True, capture_output=True, user=self._user, cwd=self._folder)


def creation(table: str, rows: duckdb.DuckDBPyRelation) -> str:
    """The statement that makes an empty table with the columns of `rows`."""
    types = (_TYPES.get(str(each), str(each)) for each in rows.types)
    columns = (f'"{name}" {type_}' for name, type_ in zip(rows.columns, types, strict=True))
    return f"CREATE TABLE {table} ({', '.join(columns)})"


@cache
def installed() -> dict[int, Path]:
    """The folder of each major version's programs: in POSTGRES_BINS, on PATH, or Debian's."""
    told = [folder for folder in os.environ.get("POSTGRES_BINS", "").split(os.pathsep) if folder]
    debians = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    found: dict[int, Path] = {}
    for folder in [*told, *os.get_exec_path(), *debians]:
        if program := shutil.which("initdb", path=folder):
            said = subprocess.check_output([program, "--version"], text=True)
            found.setdefault(int(re.findall(r"\d+", said)[0]), Path(folder).absolute())
        elif folder in told:
            raise FileNotFoundError(f"POSTGRES_BINS names {folder}, which has no initdb.")
    if not found:
        raise FileNotFoundError("initdb was not found. Install PostgreSQL's server, 15 or newer.")
    return found
