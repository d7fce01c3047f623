"""Guess one type for ids that are compared, where only some tables write them as 007."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import duckdb

from dpsql.engines.embedded import Connection, described
from dpsql.engines.files.scan import Scan
from dpsql.errors import PolicyError
from dpsql.policy.model import ForeignKey, Policy, Table, Unit
from dpsql.sql.types import Kind, fold, kind


def padded_ids(
    cursor: Connection, table: Table, scan: Scan, policy: Policy, open_: Callable[[Table], Scan]
) -> Iterator[str]:
    """Those that are compared with integers. Other tables are opened only if it has any."""
    unit = {key: table.privacy_unit for key, table in policy.tables.items()}
    groups = [{(key, fold(w.column)) for key, w in unit.items() if isinstance(w, Unit)}]
    for key, link in ((key, w) for key, w in unit.items() if isinstance(w, ForeignKey)):
        for pair in ({(key, via), (fold(link.table), theirs)} for via, theirs in link.pairs):
            joined = pair.union(*(group for group in groups if group & pair))
            groups = [joined, *(group for group in groups if not group & pair)]
    for group in groups:
        ours = {name for key, name in group if key == fold(table.name)}
        others = ((open_(policy.tables[k]), name) for k, name in group if k != fold(table.name))
        with suppress(PolicyError, duckdb.Error, OSError, UnicodeError):  # told of for that table
            if ours and ours <= set(scan.padded):
                rest = [(described(cursor, s.query), n) for s, n in others if n not in s.padded]
                if {kind(t[n]) for t, name in rest for n in t if fold(n) == name} == {Kind.INTEGER}:
                    yield from ours
