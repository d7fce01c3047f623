"""The foreign keys that a database declares, as links between the tables that are drafted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dpsql.engines.sources import DATABASE
from dpsql.owner.drafting.links import Basis, Link
from dpsql.owner.drafting.profile import Candidate
from dpsql.owner.drafting.sources import Found, stored_name
from dpsql.owner.reader import Reader
from dpsql.sql.trees import template
from dpsql.sql.types import fold

# DuckDB has no foreign keys across schemas.
_IN_DUCKDB = """
    SELECT schema_name, table_name, constraint_column_names, referenced_table,
        referenced_column_names
    FROM duckdb_constraints() WHERE database_name = $database AND constraint_type = 'FOREIGN KEY'
    ORDER BY schema_name, table_name, constraint_index
"""


@dataclass(frozen=True)
class Constraint:
    source: str
    via: Sequence[str]
    parent: str  # its source
    key: Sequence[str]


def in_duckdb(reader: Reader) -> list[Constraint]:
    rows = reader.rows(template(_IN_DUCKDB, database=DATABASE))
    return [
        Constraint(stored_name(schema, table), via, stored_name(schema, parent), key)
        for schema, table, via, parent, key in rows
    ]


def as_links(
    constraints: Iterable[Constraint],
    found: Sequence[Found],
    columns: Mapping[str, Sequence[Candidate]],
) -> list[Link]:
    """But for a table's keys to itself, and those whose types cannot be ids in a policy."""
    known = {(fold(t.source), fold(c.name)): c for t in found for c in columns[t.name]}
    links = []
    for each in constraints:
        via, key = (
            tuple(filter(None, (known.get((fold(source), fold(name))) for name in names)))
            for source, names in ((each.source, each.via), (each.parent, each.key))
        )
        is_whole = len(via) == len(key) == len(each.via)
        if is_whole and via[0].table != key[0].table and (len(via) > 1 or not via[0].is_date):
            links.append(Link(via, key, Basis.DECLARED))
    return links
