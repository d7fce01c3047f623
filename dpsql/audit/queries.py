"""The queries that are audited on each private table when the owner names none."""

from collections.abc import Iterator

from sqlglot import exp

from dpsql.policy.model import ForeignKey, Nobody, Unit
from dpsql.policy.schema import Column, Schema, TableSchema
from dpsql.sql.keys import can_be_key
from dpsql.sql.trees import Expr, column, combine, template, to_sql
from dpsql.sql.types import NUMBERS, fold, kind

# Each is asked of the tables that have all its `$names`.
_SHAPES = (
    "SELECT COUNT(*) FROM $table",
    "SELECT SUM($bounded) FROM $table",
    "SELECT $open, COUNT(*) FROM $table GROUP BY 1",
    "SELECT $listed, COUNT(*), AVG($number) FROM $table GROUP BY 1",
    "SELECT SUM($unbounded), STDDEV($unbounded) FROM $table",
    "SELECT MEDIAN($number), MAX($number), skewness($number) FROM $table",
    "SELECT COUNT(DISTINCT $key), MODE($key) FROM $table",
    "SELECT AVG(n) FROM (SELECT COUNT(*) AS n FROM $table GROUP BY $id)",
    "SELECT COUNT(*) FROM $table WHERE CAST($number * 100 AS BIGINT) > 5",
    "SELECT SUM(x * n) FROM"
    " (SELECT $number AS x, row_number() OVER (PARTITION BY $id) AS n FROM $table)",
    "SELECT COUNT(*) FROM $table AS a JOIN $parent AS b ON $linked",
)


def usual_queries(schema: Schema) -> Iterator[str]:
    for entry in schema.values():
        names = _names(entry, schema) if entry.table.privacy_unit != Nobody() else {}
        for shape in _SHAPES:
            if not (query := template(shape, **names)).find(exp.Placeholder):
                yield to_sql(query)


def _names(entry: TableSchema, schema: Schema) -> dict[str, Expr]:
    names: dict[str, Expr] = {"table": exp.table_(entry.table.name, quoted=True)}
    columns = entry.visible
    match entry.table.privacy_unit:
        case Unit(unit) if columns.pop(fold(unit), None):
            names["id"] = column(unit)
        case ForeignKey(via, parent, key) if all(fold(name) in columns for name in via):
            columns = {name: c for name, c in columns.items() if name not in map(fold, via)}
            names["parent"] = exp.table_(parent, quoted=True)
            if len(via) == 1:
                names["id"] = column(via[0])
            if all(fold(name) in schema[fold(parent)].visible for name in key):
                pairs = zip(via, key, strict=True)
                equal = (column(ours, "a").eq(column(theirs, "b")) for ours, theirs in pairs)
                names["linked"] = combine(exp.And, equal)
    # Ids tend to come first, and make dull values.
    numbers = [c for c in reversed(columns.values()) if kind(c.type) in NUMBERS]
    keys = [c for c in reversed(columns.values()) if can_be_key(c.type)]
    bounded = [c for c in numbers if None not in (c.declared.min, c.declared.max)]
    found: dict[str, list[Column]] = {
        "bounded": bounded,
        "unbounded": [c for c in numbers if c not in bounded],
        "number": bounded + numbers,
        "listed": [c for c in keys if c.declared.values],
        "open": sorted((c for c in keys if c.declared.nullable), key=numbers.__contains__),
        "key": sorted(keys, key=lambda c: not c.declared.values),
    }
    return names | {name: column(each[0].name) for name, each in found.items() if each}
