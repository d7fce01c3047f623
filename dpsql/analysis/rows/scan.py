"""A table of the policy, or a relation, as an item of FROM with the person of each row."""

from dataclasses import dataclass, replace

from sqlglot import exp

from dpsql.analysis.query import Table
from dpsql.analysis.relations import PERSON, Id, Key, Relation, Rows, Whose
from dpsql.analysis.rows.workspace import Workspace
from dpsql.analysis.values.facts import Computed, Listed, Origin, Stored, drawn
from dpsql.policy.model import ForeignKey, Nobody, OneRowPerPerson, Unit
from dpsql.policy.schema import Schema, TableSchema
from dpsql.sql.trees import Expr, aliased, cast, column, named, template, try_cast, unnamed_in_plans
from dpsql.sql.types import NUMBERS, SIGNED_INTEGERS, Kind, fold, kind
from dpsql.sql.views import source_table

# 7, 7.0 and 7.00 are one person. TRY_CAST rounds, so it is used on whole numbers only.
_NUMBER_AS_TEXT = """coalesce(CASE WHEN $id = trunc($id)
    THEN CAST(TRY_CAST($id AS HUGEINT) AS VARCHAR) END, CAST($id AS VARCHAR))"""


@dataclass(frozen=True)
class Child:
    """A table that reaches its person through a foreign key, before it is known how."""

    bare: Rows  # of use only where `via` is held equal to a key of a known person
    full: Rows  # with the joins that look its person up
    via: Expr
    depth: int


def scan(table: Table, work: Workspace) -> Rows | Child:
    """Rows that belong to nobody, with a NULL unit or an orphan foreign key, are left out."""
    entry, name = table.entry, table.entry.table.name
    head, public = aliased(source_table(name), table.alias), entry.table.whose == Nobody()
    ids, anchors = _keys(entry, table.alias, work.schema)
    origins: dict[Expr, Origin] = {}
    for own, found in zip(table.columns, entry.visible.values(), strict=True):
        work.type_of[own] = found.type
        declared = found.declared
        origins[own] = Listed(head, declared) if public else Stored(name, declared, own in ids)
    rows = Rows(head, work.no_facts.with_origins(origins))
    if public:
        return rows
    rows = replace(rows, most=entry.table.max_rows, ids=ids, anchors=anchors)
    full = _with_person(rows, entry, table.alias, work)
    if not isinstance(whose := entry.table.whose, ForeignKey):
        return full
    return Child(rows, full, _stored(entry, whose.via, table.alias), _depth(entry, work.schema))


def rows_of(relation: Relation, alias: str, work: Workspace) -> tuple[Rows, list[Expr]]:
    """The relation's rows under an alias, and its columns there."""
    head = aliased(relation.query, alias)
    columns: list[Expr] = [column(field.name, alias) for field in relation.fields]
    work.type_of |= {c: field.type for c, field in zip(columns, relation.fields, strict=True)}
    facts, origins = relation.facts, list(relation.origins)
    if isinstance(relation.query, exp.Table):  # other uses of a view have the same inner columns
        apart = (
            drawn([(o.value, facts)], nullable=False) if isinstance(o, Computed) else o
            for o in origins
        )
        origins = [Listed(head)] * len(columns) if work.is_public(head) else list(apart)
        facts = work.no_facts
    whose = relation.private
    keys = {place: columns[field] for place, field in relation.keys.items()}
    return Rows(
        head,
        facts.with_origins(dict(zip(columns, origins, strict=True))),
        private=whose and replace(whose, person=whose.person and column(PERSON, alias)),
        most=relation.most,
        ids={c: found for c, found in zip(columns, relation.ids, strict=True) if found},
        keyed=((relation.uses, keys),) if relation.uses else (),
    ), columns


def _with_person(rows: Rows, entry: TableSchema, alias: str, work: Workspace) -> Rows:
    name = entry.table.name
    match entry.table.whose:
        case OneRowPerPerson():
            return replace(rows, private=Whose(name, None, None), most=1)
        case Unit(unit):
            stored = _stored(entry, unit, alias)
            whose = Whose(name, *_in_one_type(stored, entry.stored[fold(unit)].type, work.schema))
            return replace(
                rows, private=whose, conditions=(template("NOT $id IS NULL", id=stored),)
            )
        case ForeignKey(via, table, key):
            above, inner, outer = work.schema[fold(table)], work.fresh(table), work.fresh("people")
            parent = Rows(aliased(source_table(above.table.name), inner), rows.facts)
            parent = _with_person(parent, above, inner, work)
            assert parent.private is not None
            assert parent.private.person is not None
            items = [named(_stored(above, key, inner), "id"), named(parent.private.person, PERSON)]
            ours = _as_key(entry, via, alias, above.stored[fold(key)].type)
            on = exp.EQ(this=ours, expression=column("id", outer))
            rows = rows.joined(aliased(parent.select(items).distinct(), outer), on=on)
            return replace(rows, private=Whose(name, column(PERSON, outer), parent.private.kind))
    raise AssertionError(f"{name} is public")


def _in_one_type(unit: Expr, type_: str, schema: Schema) -> tuple[Expr, Kind]:
    """An id in the one type that all ids of its kind have in this policy. No two become one."""

    def family(type_: str) -> Kind:
        return (
            Kind.INTEGER
            if kind(type_) in NUMBERS
            else {Kind.ENUM: Kind.TEXT}.get(kind(type_), kind(type_))
        )

    units = ((e, e.table.whose) for e in schema.values())
    types = {e.stored[fold(whose.column)].type for e, whose in units if isinstance(whose, Unit)}
    types = {other for other in types if family(other) is family(type_)}
    if len(types) == 1:
        return unit, family(type_)
    if types <= SIGNED_INTEGERS | {"UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"}:
        common = "HUGEINT" if types & {"HUGEINT", "UBIGINT"} else "BIGINT"
    elif kind(type_) in (Kind.FLOAT, Kind.DECIMAL):
        return template(_NUMBER_AS_TEXT, id=unit), Kind.INTEGER
    else:
        common = "VARCHAR"
    return unit if type_ == common else cast(unit, common), family(type_)


def _keys(
    entry: TableSchema, alias: str, schema: Schema
) -> tuple[dict[Expr, Id], dict[Expr, tuple[Key, Expr]]]:
    """The table's ids, and those of them that are foreign keys or what one refers to."""
    ids: dict[Expr, Id] = {}
    anchors: dict[Expr, tuple[Key, Expr]] = {}
    for other in schema.values():
        if isinstance(whose := other.table.whose, ForeignKey):
            parent = schema[fold(whose.table)]
            key, type_ = (fold(whose.table), fold(whose.key)), parent.stored[fold(whose.key)].type
            for name in [whose.key] * (parent is entry) + [whose.via] * (other is entry):
                ids[_stored(entry, name, alias)] = Id(_root(key, schema))
                anchors[_stored(entry, name, alias)] = (key, _as_key(entry, name, alias, type_))
    match entry.table.whose:
        case Unit(name):
            ids[_stored(entry, name, alias)] = Id(None)
        case ForeignKey(via, table, name):  # its own key comes first, if others refer to it too
            type_ = schema[fold(table)].stored[fold(name)].type
            anchors[_stored(entry, via, alias)] = (
                (fold(table), fold(name)),
                _as_key(entry, via, alias, type_),
            )
    return ids, anchors


def _root(key: Key, schema: Schema) -> Key | None:
    """The key that this one is a copy of, or None if that is the person's id."""
    match schema[key[0]].table.whose:
        case Unit(name) if fold(name) == key[1]:
            return None
        case ForeignKey(via, table, name) if fold(via) == key[1]:
            return _root((fold(table), fold(name)), schema)
    return key


def _depth(entry: TableSchema, schema: Schema) -> int:
    whose = entry.table.whose
    return 1 + _depth(schema[fold(whose.table)], schema) if isinstance(whose, ForeignKey) else 0


def _as_key(entry: TableSchema, name: str, alias: str, type_: str) -> Expr:
    stored = _stored(entry, name, alias)
    return stored if entry.stored[fold(name)].type == type_ else try_cast(stored, type_)


def _stored(entry: TableSchema, name: str, alias: str) -> Expr:
    found = entry.stored[fold(name)]
    stored = column(found.name, alias)
    return unnamed_in_plans(stored) if found.declared.hidden else stored
