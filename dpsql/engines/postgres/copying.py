"""Bring the rows of a query on public tables into DuckDB, through COPY and a file."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from dpsql.engines import embedded
from dpsql.engines.postgres.connecting import Connection
from dpsql.engines.postgres.transactions import Transaction
from dpsql.engines.translation.values import ZONED
from dpsql.sql.data import Field
from dpsql.sql.trees import column, literal, to_sql

_WRITTEN = {"BLOB": "encode({0}, 'hex')", ZONED: "timezone('UTC', {0})"}
_ERA = (
    r"CASE WHEN {0} LIKE '%BC' THEN regexp_replace({0}, '(\S+)(.*) BC', '\1 (BC)\2') ELSE {0} END"
)
_MOMENT = f"TRY_CAST({_ERA} AS TIMESTAMP)"  # PostgreSQL's last 29 years are past DuckDB's
_READ = {
    "BLOB": "unhex({0})",
    "DATE": f"CAST({_ERA} AS DATE)",
    "TIMESTAMP": _MOMENT,
    ZONED: f"""CASE WHEN {{0}} LIKE '%infinity' THEN CAST({{0}} AS TIMESTAMPTZ)
        ELSE make_timestamptz(epoch_us({_MOMENT})) END""",
}
_CSV = """read_csv({file}, columns = {types}, max_line_size = {room}, buffer_size = {room},
    auto_detect = false, header = false, delim = ',', quote = '"', escape = '"', new_line = '\\n',
    allow_quoted_nulls = false, parallel = false)"""
_LEAST_BUFFER = 2**22


@contextmanager
def copied(transaction: Transaction, query: str, fields: Sequence[Field]) -> Iterator[object]:
    """An Arrow stream. Each line starts with a 0, as a lone NULL would make it blank."""
    names = [f"c{i}" for i in range(len(fields))]
    written, read = ["0"], []
    for name, field in zip(names, fields, strict=True):
        written.append(_WRITTEN.get(field.type, "{0}").format(name))
        value = _READ.get(field.type, f"CAST({{0}} AS {field.type})").format(name)
        read.append(f"{value} AS {to_sql(column(field.name))}")
    rows = f"SELECT {', '.join(written)} FROM ({query}) AS t({', '.join(names)})"
    with tempfile.TemporaryDirectory(prefix="dpsql-") as folder:
        file = Path(folder, "rows.csv")
        longest = transaction.run(partial(_save, f"COPY ({rows}) TO STDOUT (FORMAT csv)", file))
        room = max(2 * longest, _LEAST_BUFFER)
        types = dict.fromkeys(["zero", *names], "VARCHAR")
        lines = _CSV.format(file=to_sql(literal(str(file))), types=types, room=room)
        with embedded.connect(temp_directory=folder) as db, embedded.session(db) as cursor:
            yield cursor.sql(f"SELECT {', '.join(read)} FROM {lines}").__arrow_c_stream__()


def _save(statement: str, file: Path, connection: Connection) -> int:
    """Give the length of the longest row."""
    longest = 0
    with file.open("wb") as out, connection.cursor() as cursor, cursor.copy(statement) as copy:
        for row in copy:
            if (length := out.write(row)) > longest:
                longest = length
    return longest
