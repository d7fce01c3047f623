"""What is not read as it is written. This tells of private rows, so it is for the owner alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dpsql.engines.embedded import Connection, fetch
from dpsql.sql.trees import Expr, call, column, literal, named, select, template

FIRST = 5  # places that are kept of each kind of fault
_CHECKED = """
    SELECT place, count(*), min(struct_pack(file, number, cause), $first) FROM (
        SELECT file, number, unnest($places) AS place, unnest($causes) AS cause FROM (SELECT 1))
    GROUP BY place, cause IS NULL
"""


@dataclass(frozen=True, order=True)
class Fault:
    file: str  # or the name of a table of the database
    line: int  # from 1; a row, in a workbook, a Parquet file or a table
    cause: str  # what follows "the cell" or "the line" in a sentence


@dataclass(frozen=True)
class Faults:
    """The cells of one column that do not fit its type, or else the lines with one fault."""

    column: str | None
    count: int
    first: tuple[Fault, ...]


def find_faults(
    cursor: Connection,
    rows: Expr,
    files: Sequence[str],
    causes: Sequence[tuple[str | None, Expr]],
    first: int,
) -> Iterator[Faults]:
    """`rows` has the index of each one's `file` and its `number`. No fault is a NULL cause."""
    if not causes:
        return
    items = [named(cause, f"cause{index}") for index, (_, cause) in enumerate(causes)]
    checked = select([column("file"), column("number"), *items], exp.Subquery(this=rows.copy()))
    query = template(
        _CHECKED,
        first=max(first, 1),
        places=call("list_value", *map(literal, range(len(causes)))),
        causes=call("list_value", *(column(item.alias) for item in items)),
    )
    list(query.find_all(exp.Subquery))[-1].replace(checked.subquery())
    for place, count, some in sorted(fetch(cursor, query), key=lambda row: row[0]):
        if some[0]["cause"] is not None:
            found = (Fault(files[each["file"]], each["number"], each["cause"]) for each in some)
            yield Faults(causes[place][0], count, tuple(found))


def merged(found: Iterable[Faults], first: int) -> list[Faults]:
    """One entry for each column, and one for each fault of lines."""
    totals: dict[tuple[str | None, str], Faults] = {}
    for new in found:
        key = (new.column, new.first[0].cause if new.column is None else "")
        old = totals.get(key, Faults(new.column, 0, ()))
        some = sorted(old.first + new.first)[:first]
        totals[key] = Faults(new.column, old.count + new.count, tuple(some))
    return list(totals.values())
