"""Guess one type for ids that are compared, where only some tables write them as 007."""

from collections.abc import Callable, Iterator

import duckdb

from dpsql.engines.embedded import Connection, fetch
from dpsql.engines.files.scan import Scan
from dpsql.errors import PolicyError
from dpsql.policy.model import ForeignKey, Policy, Table, Unit
from dpsql.sql.trees import column, select, template, to_sql
from dpsql.sql.types import Kind, fold, kind

_Id = tuple[str, str]  # a table and its column, folded
_NO_INTEGER = "NOT regexp_full_match($cell, '[0-9]{1,18}')"


def padded_ids(
    cursor: Connection, table: Table, scan: Scan, policy: Policy, open_: Callable[[Table], Scan]
) -> Iterator[str]:
    """The table's ids that were guessed to be text, but are compared with integers.

    Each id that they are compared with must be an integer or become one too. Other tables are
    opened only if this one has such digits.
    """
    for group in _compared(policy):
        ours = [name for key, name in group if key == fold(table.name)]
        if not ours or not all(_is_padded(cursor, table, scan, name) for name in ours):
            continue
        others = [(policy.tables[key], name) for key, name in group if key != fold(table.name)]
        try:
            opened = [(other, open_(other), name) for other, name in others]
            rest = [(s, name) for t, s, name in opened if not _is_padded(cursor, t, s, name)]
            kinds = {_kind(cursor, *each) for each in rest}
        except (PolicyError, duckdb.Error, OSError, UnicodeError):
            continue  # to be reported for the table that has the fault
        if kinds == {Kind.INTEGER}:
            yield from ours


def _compared(policy: Policy) -> list[set[_Id]]:
    """All units are compared with each other, and a foreign key with what it refers to."""
    whose = {key: table.whose for key, table in policy.tables.items()}
    groups = [{(key, fold(w.column)) for key, w in whose.items() if isinstance(w, Unit)}]
    for key, link in whose.items():
        if not isinstance(link, ForeignKey):
            continue
        for ours, theirs in link.pairs:
            pair = {(key, ours), (fold(link.table), theirs)}
            joined = pair.union(*(group for group in groups if group & pair))
            groups = [joined, *(group for group in groups if not group & pair)]
    return [group for group in groups if len(group) > 1]


def _is_padded(cursor: Connection, table: Table, scan: Scan, name: str) -> bool:
    if name not in map(fold, scan.guessed_types) or table.declared(name).values:
        return False
    others = select([column(name)], scan.query.subquery()).limit(1)
    others = others.where(template(_NO_INTEGER, cell=column(name)))
    return _kind(cursor, scan, name) is Kind.TEXT and not fetch(cursor, others)


def _kind(cursor: Connection, scan: Scan, name: str) -> Kind:
    return kind(str(cursor.sql(to_sql(select([column(name)], scan.query.subquery()))).types[0]))
