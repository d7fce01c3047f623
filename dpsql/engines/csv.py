"""Read CSV files so that no row can make a query fail."""

from sqlglot import exp

from dpsql.engines.embedded import Connection
from dpsql.policy.model import Table
from dpsql.sql.trees import column, select, template, to_sql, try_cast
from dpsql.sql.types import fold


def scan_csv(
    cursor: Connection, table: Table, pattern: str, files: list[str], pinned: dict[str, str]
) -> exp.Select:
    """The query that reads a table's files. `pinned` has declared types by folded column name."""
    guess = template("SELECT * FROM read_csv($files, sample_size = -1)", files=pattern)
    found = cursor.sql(to_sql(guess))
    scan = template(
        "SELECT * FROM read_csv($files, all_varchar = true, ignore_errors = true)", files=pattern
    )
    items = [
        exp.alias_(try_cast(column(name), pinned.get(fold(name), str(type_))), name, quoted=True)
        for name, type_ in zip(found.columns, found.types, strict=True)
    ]
    return select(items, scan.args["from_"].this)
