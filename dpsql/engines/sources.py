"""Turn a table's `source` into the query that reads it, with each column in its public type."""

import glob
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
from sqlglot import ParseError, TokenError, exp

from dpsql.engines.csv import scan_csv
from dpsql.engines.embedded import Connection
from dpsql.policy.model import Policy, Table
from dpsql.sql.trees import column, literal, select, template, to_sql, try_cast
from dpsql.sql.types import Kind, fold, kind

DATABASE = "owner"  # the name under which a DuckDB file is attached

_PARQUET = (".parquet", ".parq", ".pq")
_CSV = tuple(f".{name}{zipped}" for name in ("csv", "tsv", "txt") for zipped in ("", ".gz"))


@dataclass(frozen=True)
class Source:
    query: exp.Select
    files: Callable[[], list[str]] = list  # as they now are; none for a table of a DuckDB file

    def version(self) -> object:
        """Something that changes when the files do."""
        stats = ((file, os.stat(file)) for file in self.files())
        return [(file, stat.st_mtime_ns, stat.st_size) for file, stat in stats]


def open_source(cursor: Connection, table: Table, policy: Policy, before: dict[str, str]) -> Source:
    """`before` has the types found when it was last opened, which a CSV keeps."""
    place = table.place.at("source")
    types = _declared_types(cursor, table)
    is_file = table.source.lower().endswith(_PARQUET + _CSV) or "/" in table.source
    if policy.database and not is_file:
        return Source(_typed(cursor, _stored_table(cursor, table), types))
    find = partial(_files, table.source, policy.folder)
    if not (files := find()):
        fix = f"Name a Parquet or CSV file, a glob or a folder, relative to {policy.folder}."
        raise place.error(f"there is no file at `{table.source}`", fix)
    if not all(os.access(file, os.R_OK) for file in files):
        raise place.error(f"`{table.source}` may not be read", "Check its permissions.")
    if not _is_parquet(files[0]):
        types |= {fold(name): type_ for name, type_ in before.items()}
        return Source(scan_csv(cursor, table, files, types), find)
    listed = exp.Array(expressions=[literal(glob.escape(file)) for file in files])
    scan = template("SELECT * FROM read_parquet($files, union_by_name = true)", files=listed)
    return Source(_typed(cursor, scan.args["from_"].this, types), find)


def _declared_types(cursor: Connection, table: Table) -> dict[str, str]:
    """The types that the policy pins, as DuckDB spells them, by folded column name."""
    types = {}
    for key, declared in table.columns.items():
        if declared.type is not None:
            try:
                types[key] = str(cursor.sqltype(declared.type))
            except duckdb.Error:
                types[key] = ""
            if kind(types[key]) is Kind.OTHER:
                fix = "Write one such as BIGINT, DOUBLE, DECIMAL(12, 2), VARCHAR, DATE, TIMESTAMP."
                place = table.place.at("columns", declared.name, "type")
                raise place.error(f"`{declared.type}` is not a plain DuckDB type", fix)
    return types


def _files(source: str, folder: Path) -> list[str]:
    """Each file once, however many links lead to it: a row read twice would count as two people."""
    real = {file: os.path.realpath(file) for file in _matches(source, folder)}
    once: dict[str, str] = {}
    for file in sorted(real, key=lambda file: real[file] != file):  # links last
        once.setdefault(real[file], file)
    return sorted(once.values())


def _matches(source: str, folder: Path) -> list[str]:
    """Hidden files, and a folder's own such as `_temporary`, are often second copies of rows."""
    path = folder / os.path.expanduser(source)
    if path.is_file():
        return [str(path)]
    if not path.is_dir():
        found = glob.glob(os.path.expanduser(source), root_dir=folder, recursive=True)
        return sorted(str(folder / file) for file in found if (folder / file).is_file())
    inside = [
        str(path / file)
        for file in sorted(glob.glob("**", root_dir=path, recursive=True))
        if not any(part[0] == "_" and "=" not in part for part in Path(file).parts)
        and (path / file).is_file()
    ]
    kinds = ([file for file in inside if file.lower().endswith(ends)] for ends in (_PARQUET, _CSV))
    return next(filter(None, kinds), [])


def _is_parquet(file: str) -> bool:
    with open(file, "rb") as stream:
        return file.lower().endswith(_PARQUET) or stream.read(4) == b"PAR1"


def _stored_table(cursor: Connection, table: Table) -> exp.Table:
    try:
        parts = [part.name for part in exp.to_table(table.source, dialect="duckdb").parts]
    except (ParseError, TokenError):
        parts = [table.source]
    schema, name = ["main", *parts][-2:]
    stored = exp.table_(name, schema, DATABASE, quoted=True)
    try:
        cursor.sql(to_sql(select([exp.Star()], stored)))
    except duckdb.CatalogException:
        fix = "Name one of its tables or views, as TABLE or SCHEMA.TABLE."
        problem = f"the database has no table `{table.source}`"
        raise table.place.at("source").error(problem, fix) from None
    return stored


def _typed(cursor: Connection, scan: exp.Expr, types: dict[str, str]) -> exp.Select:
    found = cursor.sql(to_sql(select([exp.Star()], scan)))
    items = []
    for name in found.columns:
        value = try_cast(column(name), types[fold(name)]) if fold(name) in types else column(name)
        items.append(exp.alias_(value, name, quoted=True))
    return select(items, scan)
