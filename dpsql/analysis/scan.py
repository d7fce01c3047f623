"""A table of the policy as a relation, with the person of each row."""

from collections.abc import Iterator

from sqlglot import exp

from dpsql.analysis.aggregation import Origin, Private
from dpsql.analysis.relations import Public
from dpsql.policy.model import ForeignKey, Nobody, OneRowPerPerson, Unit
from dpsql.policy.schema import Column, Schema, TableSchema
from dpsql.sql.data import SOURCES
from dpsql.sql.trees import Expr, column, named, select, template, try_cast
from dpsql.sql.types import fold


def scan(entry: TableSchema, schema: Schema) -> Public | Private:
    """Rows that belong to nobody, with a NULL unit or an orphan foreign key, are left out."""
    name = entry.table.name
    rows = select([], exp.table_(name, SOURCES, quoted=True))
    person: Expr | None = None
    sources: tuple[str, ...] = (name,)
    match entry.table.whose:
        case Nobody():
            return Public(select([], exp.table_(name, quoted=True)), (name,))
        case OneRowPerPerson():
            pass
        case Unit(unit):
            person = _reference(entry, unit)
            rows = rows.where(template("NOT $person IS NULL", person=person))
        case ForeignKey(via, table, key):
            above = schema[fold(table)]
            parent = scan(above, schema)
            assert isinstance(parent, Private)
            assert parent.person is not None
            items = [named(_reference(above, key), "id"), named(parent.person, "person")]
            alias = exp.to_identifier(f"{name}_person", quoted=True)
            ours = try_cast(_reference(entry, via), above.stored[fold(key)].type)
            on = exp.EQ(this=ours, expression=column("id", alias.name))
            people = parent.rows.select(*items).distinct().subquery(alias)
            rows.set("joins", [exp.Join(this=people, on=on)])
            person = column("person", alias.name)
            sources += parent.sources
    identifiers = frozenset(_reference(entry, each) for each in _identifiers(entry, schema))
    origins = {at: Origin(name, each.declared, each.type) for at, each in columns(entry).items()}
    return Private(name, rows, person, identifiers, entry.table.max_rows, origins, sources)


def columns(entry: TableSchema) -> dict[Expr, Column]:
    return {column(found.name, entry.table.name): found for found in entry.visible.values()}


def _identifiers(entry: TableSchema, schema: Schema) -> Iterator[str]:
    for other in schema.values():
        match other.table.whose:
            case Unit(name) | ForeignKey(via=name) if other is entry:
                yield name
            case ForeignKey(_, table, key) if schema[fold(table)] is entry:
                yield key


def _reference(entry: TableSchema, name: str) -> Expr:
    return column(entry.stored[fold(name)].name, entry.table.name)
