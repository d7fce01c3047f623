"""Parquet files and tables of a database, whose columns have types already.

Files that differ in columns are read apart and converted here. Left to itself, DuckDB fails on the
first cell that does not fit the type that it gives them all.
"""

import glob
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sqlglot import exp

from dpsql.engines.embedded import Connection, described, fetch
from dpsql.engines.files.scan import FIRST, Fault, Faults, Scan
from dpsql.engines.files.values import MISSING
from dpsql.engines.versions.parquet import Located
from dpsql.policy.model import Declared, Table
from dpsql.sql.trees import Expr, cast, column, literal, named, select, template, to_sql, try_cast
from dpsql.sql.types import MOMENTS, NULL_TYPE, NUMBERS, Kind, fold, kind

_SCHEMAS = """
    SELECT list(file_name) FROM (
        SELECT file_name, list([name, duckdb_type] ORDER BY column_id) AS columns
        FROM parquet_schema($files) GROUP BY file_name)
    GROUP BY columns
"""
# Few of DuckDB's functions take TIMESTAMPTZ_NS. Its cast would round a day's last instant into the
# next day.
_IN_MICROSECONDS = """CASE WHEN isfinite(CAST($cell AS TIMESTAMPTZ))
    THEN make_timestamptz(epoch_ns($cell) // 1000 - CAST(epoch_ns($cell) % 1000 < 0 AS BIGINT))
    ELSE CAST($cell AS TIMESTAMPTZ) END"""
_UNFIT = """SELECT $file AS file, row_number() OVER () AS number,
    $value IS NULL AND NOT regexp_full_match(TRY_CAST($cell AS VARCHAR), $missing) AS is_unfit"""
_WHOLE = "CASE WHEN coalesce(TRY_CAST($cell AS DOUBLE) % 1, 0) = 0 THEN $value END"


@dataclass(frozen=True)
class _Part:
    """Rows that have the same columns."""

    rows: Expr
    places: Mapping[str, Expr]  # the same rows, by the file or table that has them
    columns: Mapping[str, tuple[Expr, str]]  # each one's cell and type, by the table's name


def scan_table(cursor: Connection, table: Table, rows: Expr, pinned: Mapping[str, str]) -> Scan:
    found = _columns_of(cursor, rows)
    part = _Part(rows, {table.source: rows}, {name: _cell(name, found[name]) for name in found})
    return _scan([part], {name: pinned.get(fold(name), part.columns[name][1]) for name in found})


def scan_parquet(
    cursor: Connection, table: Table, located: Located, pinned: Mapping[str, str]
) -> Scan:
    owners = {path: file for file, path in located.paths.items()}
    files, schemas = list(owners), dict[str, int]()
    if len(files) > 1:
        alike = cursor.execute(to_sql(template(_SCHEMAS, files=_listed(files)))).fetchall()
        schemas = {path: number for number, (group,) in enumerate(alike) for path in group}
    groups: dict[tuple[int | None, tuple[str, ...]], list[str]] = {}
    for path, file in owners.items():
        keys = (folder.split("=")[0] for folder in located.folders[file] if folder.count("=") == 1)
        groups.setdefault((schemas.get(path), tuple(dict.fromkeys(filter(None, keys)))), []).append(
            path
        )
    reads = [(partial(_read, keys=keys, pinned=pinned), each) for (_, keys), each in groups.items()]
    found = [_columns_of(cursor, read(group)) for read, group in reads]
    own = _columns_of(cursor, _read(files, (), {})) if found[1:] else {}  # before those of folders
    names = _names(table, own | {name: "" for columns in found for name in columns}, found)
    parts = [
        _Part(
            read(group),
            {owners[path]: read([path]) for path in group},
            {names[fold(n)]: _cell(n, type_) for n, type_ in columns.items()},
        )
        for (read, group), columns in zip(reads, found, strict=True)
    ]
    types = {}
    for name in dict.fromkeys(names.values()):
        stored = [part.columns[name][1] for part in parts if name in part.columns]
        types[name] = pinned.get(fold(name)) or _common(cursor, stored, table.declared(name))
    return _scan(parts, types)


def _cell(name: str, type_: str) -> tuple[Expr, str]:
    if type_ == "TIMESTAMPTZ_NS":
        return template(_IN_MICROSECONDS, cell=column(name)), "TIMESTAMP WITH TIME ZONE"
    return column(name), type_


def _names(
    table: Table, spellings: Mapping[str, str], found: Sequence[Mapping[str, str]]
) -> dict[str, str]:
    """The table's name for each folded name. Files may differ in the spaces round one."""
    alike: dict[str, list[str]] = {}
    for name in spellings:
        alike.setdefault(fold(name.strip()), []).append(name)
    names: dict[str, str] = {}
    for group in alike.values():
        keys = set(map(fold, group))
        apart = any(len(keys & set(map(fold, used))) > 1 for used in (*found, table.columns))
        best = min(group, key=lambda name: (fold(name) not in table.columns, len(name)))
        names |= {fold(name): name if apart else best for name in group}
    return names


def _common(cursor: Connection, stored: Sequence[str], declared: Declared) -> str:
    """A type that holds the cells of all these, or else the kind that the policy speaks of."""
    types = list(dict.fromkeys(t for t in stored if t != NULL_TYPE)) or [stored[0]]
    if declared.min is not None or declared.max is not None:
        types = [t for t in types if kind(t) in NUMBERS | MOMENTS] or types
    if len(types) == 1:
        return types[0]
    nulls = _union([select([named(cast(exp.Null(), type_), "x")]) for type_ in types])
    widest, kinds = str(cursor.sql(to_sql(nulls)).types[0]), set(map(kind, types))
    if kinds <= NUMBERS | {Kind.BOOLEAN}:
        return "DOUBLE" if widest.startswith(("FLOAT", "DECIMAL(38")) else widest
    if kinds <= MOMENTS:
        return "TIMESTAMP" if widest == "TIMESTAMP_NS" else widest  # which ends in 2262
    is_open = declared.min is None and declared.max is None and not declared.values
    return "VARCHAR" if len(kinds) > 1 and is_open else widest


def _scan(parts: Sequence[_Part], types: Mapping[str, str]) -> Scan:
    def items(part: _Part) -> Iterator[Expr]:
        for name, type_ in types.items():
            cell, stored_type = part.columns.get(name, (exp.Null(), NULL_TYPE))
            yield named(cell if stored_type == type_ else _value(cell, type_), name, quoted=True)

    each = [select(items(part), part.rows) for part in parts]
    query = select([exp.Star()], _union(each).subquery()) if each[1:] else each[0]
    return Scan(query, partial(_faults, parts, types))


def _value(cell: Expr, type_: str) -> Expr:
    value = try_cast(cell, type_)
    if kind(type_) is Kind.INTEGER:  # DuckDB would round
        return template(_WHOLE, cell=cell, value=value)
    return exp.Try(this=value) if kind(type_) in MOMENTS else value  # which can still overflow


def _faults(
    parts: Sequence[_Part], types: Mapping[str, str], cursor: Connection
) -> Iterator[Faults]:
    for name, type_ in types.items():
        each = []
        for part in (p for p in parts if name in p.columns and p.columns[name][1] != type_):
            cell = part.columns[name][0]
            for file, rows in part.places.items():
                items = template(
                    _UNFIT, file=file, cell=cell, value=_value(cell, type_), missing=MISSING
                )
                each.append(select(items.expressions, rows))
        if each:
            query = f"SELECT count(*), min((file, number), {FIRST}) FROM ({to_sql(_union(each))})"
            for count, first in fetch(cursor, f"{query} WHERE is_unfit HAVING count(*) > 0"):
                yield Faults(name, count, [Fault(f, n, f"does not fit {type_}") for f, n in first])


def _union(queries: Sequence[exp.Select]) -> exp.Query:
    """A balanced tree, as there may be more queries than a tree may be deep."""
    if len(queries) == 1:
        return queries[0]
    half = len(queries) // 2
    left, right = (exp.Subquery(this=_union(part)) for part in (queries[:half], queries[half:]))
    return exp.Union(this=left, expression=right, distinct=False)


def _columns_of(cursor: Connection, rows: Expr) -> dict[str, str]:
    return described(cursor, select([exp.Star()], rows))


def _read(files: Sequence[str], keys: Sequence[str], pinned: Mapping[str, str]) -> Expr:
    """The folders of each file have these `keys`. Their types are guessed unless `pinned`."""
    texts = [
        exp.PropertyEQ(this=literal(k), expression=literal("VARCHAR"))
        for k in keys
        if fold(k) in pinned
    ]
    folders = ", hive_types = $types" if texts else "" if keys else ", hive_partitioning = false"
    text = f"FROM read_parquet($files, union_by_name = true{folders})"
    scan = template(text, files=_listed(files), types=exp.Struct(expressions=texts))
    rows: Expr = scan.args["from_"].this
    return rows


def _listed(files: Sequence[str]) -> Expr:
    return exp.Array(expressions=[literal(glob.escape(file)) for file in files])
