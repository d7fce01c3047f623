"""What an analyst is told of a policy. It has no source, no path and no hidden column."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpsql.policy.model import Declared, ForeignKey, Nobody, OneRowPerPerson, Policy, Table, Unit
from dpsql.policy.schema import Schema
from dpsql.privacy.accounting import Accounting, Cost

_MOST_VALUES, _FIRST_VALUES = 12, 10


@dataclass(frozen=True)
class ListedColumn:
    name: str
    type: str
    declared: str  # its values or bounds, in words


@dataclass(frozen=True)
class ListedTable:
    name: str
    rows: str  # whose they are, in words
    columns: Sequence[ListedColumn]


@dataclass(frozen=True)
class Catalog:
    tables: Sequence[ListedTable]
    query: Cost  # what one spends unless it says otherwise
    accounting: Accounting

    def columns(self) -> list[dict[str, str]]:
        return [
            {"table": table.name, "column": c.name, "type": c.type, "declared": c.declared}
            for table in self.tables
            for c in table.columns
        ]


def catalog_of(policy: Policy, schema: Schema) -> Catalog:
    tables = [
        ListedTable(
            entry.table.name,
            _unit_of(entry.table),
            [ListedColumn(c.name, c.type, _declared(c.declared)) for c in entry.visible.values()],
        )
        for entry in schema.values()
    ]
    return Catalog(tables, policy.query, policy.accounting)


def _unit_of(table: Table) -> str:
    limit = f", at most {table.max_rows:,} a person" if table.max_rows else ""
    match table.privacy_unit:
        case Unit(column):
            name = "a hidden id" if table.declared(column).hidden else column
            return f"private, by {name}{limit}"
        case ForeignKey(_, parent, _):
            return f"private, through {parent}{limit}"
        case OneRowPerPerson():
            return "private, one a person"
        case Nobody():
            return "public"


def _declared(declared: Declared) -> str:
    parts = [str(v).lower() if isinstance(v, bool) else str(v) for v in declared.values or ()]
    if len(parts) > _MOST_VALUES:
        parts = [*parts[:_FIRST_VALUES], f"and {len(parts) - _FIRST_VALUES:,} more"]
    ends = (("from", declared.min), ("to", declared.upper))
    parts += filter(None, [" ".join(f"{word} {end}" for word, end in ends if end is not None)])
    return ", ".join([*parts, "NULL"] if parts and declared.nullable else parts)
