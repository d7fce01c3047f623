"""Turn a table's `source` into the query that reads it, with each column in its public type."""

import glob
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import duckdb
from sqlglot import ParseError, TokenError, exp

from dpsql.engines.embedded import Connection, described, fetch
from dpsql.engines.files.ids import padded_ids
from dpsql.engines.files.json_lines import JSON
from dpsql.engines.files.scan import Scan
from dpsql.engines.files.stored import scan_parquet, scan_table
from dpsql.engines.files.workbook import WORKBOOKS as WORKBOOKS
from dpsql.engines.frames.store import stored_frame
from dpsql.engines.versions.checks import touchable
from dpsql.engines.versions.conversion import converted
from dpsql.engines.versions.fixing import token_of
from dpsql.engines.versions.locks import is_written_here
from dpsql.engines.versions.parquet import Located, direct, locate
from dpsql.engines.versions.store import Entry, Store
from dpsql.errors import PolicyError
from dpsql.policy.model import Policy, Table
from dpsql.sql.trees import column, select, template, to_sql
from dpsql.sql.types import Kind, fold, kind

DATABASE = "owner"  # the name under which a DuckDB file is attached

_PARQUET = (".parquet", ".parq", ".pq")
_CSV = tuple(f".{name}{zipped}" for name in ("csv", "tsv", "txt") for zipped in ("", ".gz"))
_JSON_LINES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
# In a folder, .json more often describes the data than holds it.
ENDINGS = (_PARQUET, _CSV, _JSON_LINES, WORKBOOKS)  # a folder gives the first kind that it has
_ZONED = "TIMESTAMP WITH TIME ZONE"
# For a guessed type, the others in which its cells can be read.
_WIDER = {"BIGINT": ("HUGEINT", "DOUBLE"), "DATE": ("TIMESTAMP", _ZONED), "TIMESTAMP": (_ZONED,)}


@dataclass(frozen=True)
class Access:
    """How sources are reached."""

    store: Store
    fixing: bool = False  # Parquet files are read as they are now, whatever becomes of them
    database: str = DATABASE


@dataclass(frozen=True)
class Source(Scan):
    files: Callable[[], list[str]] = list  # as they now are; none for a table of a DuckDB file
    token: str = ""  # of those files when it was opened
    parquet: Located | None = None
    stored: exp.Table | None = None  # the table or view of a DuckDB file
    entry: Entry | None = None  # which has the Parquet that text files were converted into


def open_source(
    cursor: Connection,
    table: Table,
    policy: Policy,
    before: dict[str, str],
    access: Access | None = None,
) -> Source:
    """`before` has the types found when the policy was opened.

    A file of text cells keeps them if its cells still fit. If not, it gets the types that a new
    guess gives, by which the caller sees that it has changed.
    """
    if access is None:
        [(folder,)] = cursor.execute("SELECT current_setting('temp_directory')").fetchall()
        access = Access(Store(folder))
    open_ = partial(_open, cursor, table, policy, access, tuple(before))
    read = touchable(policy, table, before)  # any cell fits a text, or a column that no query reads
    kept = {name: type_ for name, type_ in before.items() if type_ == "VARCHAR" or name not in read}
    source = open_(kept)
    unfixed = replace(access, fixing=False)
    alone = partial(_open, cursor, policy=policy, access=unfixed, names=(), settled={})
    if padded := list(padded_ids(cursor, table, source, policy, alone)):
        again = open_(kept | dict.fromkeys(padded, "BIGINT"))
        source = replace(again, guessed_types=source.guessed_types)
    if before and source.entry and _is_narrower(cursor, source.query, before):
        return open_(before)
    return source


def _is_narrower(cursor: Connection, rows: exp.Select, before: Mapping[str, str]) -> bool:
    """Whether some of its types differ, and the old ones would hold every cell all the same."""
    differ = {n: t for n, t in described(cursor, rows).items() if before.get(n, t) != t}
    doubtful = [name for name, type_ in differ.items() if before[name] not in _WIDER.get(type_, ())]
    if not doubtful:
        return bool(differ)
    counts = (template("COUNT($x)", x=column(name)) for name in doubtful)
    return not any(fetch(cursor, select(counts, rows.subquery()))[0])  # an empty column fits all


def unreadable(table: Table) -> PolicyError:
    """It names no cause, as that could quote a row."""
    fix = "Check that it is whole, has no password, and is of the kind that its name says."
    return table.place.at("source").error(f"`{table.source}` cannot be read", fix)


def _open(
    cursor: Connection,
    table: Table,
    policy: Policy,
    access: Access,
    names: tuple[str, ...],
    settled: Mapping[str, str],
) -> Source:
    """`names` are its earlier columns, and `settled` the types of text cells not to guess at."""
    place = table.place.at("source")
    types = _declared_types(cursor, table)
    if not table.source:
        return Source(**vars(scan_table(cursor, table, stored_frame(cursor, table), types)))
    if policy.database and not is_file(table.source, policy.folder):
        stored = _stored_table(cursor, table, access.database)
        return Source(**vars(scan_table(cursor, table, stored, types)), stored=stored)
    find = partial(_files, table.source, policy.folder)
    if not (files := find()):
        fix = f"Name a file, a glob or a folder, relative to {policy.folder}."
        raise place.error(f"there is no file at `{table.source}`", fix)
    if not all(os.access(file, os.R_OK) for file in files):
        raise place.error(f"`{table.source}` may not be read", "Check its permissions.")
    for file in files:
        if not file.lower().endswith(sum(ENDINGS, JSON)) and is_written_here(file):
            fix = "Close it first. Name a DuckDB file as `url` under [engine], and not as a source."
            raise place.error(f"this program has {file} open for writing", fix)
    token = token_of(files)
    if is_parquet(files[0], table):
        located = locate(table, policy.folder, files, token, access.store, fixing=access.fixing)
        scan = scan_parquet(cursor, table, located, types)
        return Source(**vars(scan), files=find, token=token, parquet=located)
    types |= {fold(name): type_ for name, type_ in settled.items()}
    if names and files[0].lower().endswith(JSON):  # or one row's new key would be a new column
        table = replace(table, csv=replace(table.csv, names=names))
    found, entry = converted(cursor, table, files, token, types, access.store)
    return Source(**vars(found.scan()), files=find, token=token, entry=entry)


def is_file(source: str, folder: Path) -> bool:
    """Whether it is no table of the database, which may well be called `logs.json`."""
    if source.lower().endswith(JSON + WORKBOOKS) and _matches(source, folder):
        return True
    return source.lower().endswith(_PARQUET + _CSV) or "/" in source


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
    found = (direct(file) for file in _matches(source, folder) if not _is_lock(file))
    once: dict[object, str] = {}
    # Symbolic links come last. Of hard links, the one with the most partition folders is first.
    for file in sorted(found, key=lambda file: (os.path.realpath(file) != file, -file.count("="))):
        stat = os.stat(file)  # on a few file systems, every inode is 0
        once.setdefault((stat.st_dev, stat.st_ino or os.path.realpath(file)), file)
    return sorted(once.values())


def _matches(source: str, folder: Path) -> list[str]:
    """Hidden files, and a folder's own such as `_temporary`, are often second copies of rows."""
    path = folder / os.path.expanduser(source)
    if path.is_file():
        return [str(path)]
    if not path.is_dir():
        found = glob.glob(os.path.expanduser(source), root_dir=folder, recursive=True)
        meant = (folder / file for file in found if not _is_set_aside(file, source))
        return sorted(str(file) for file in meant if file.is_file())
    inside = [
        str(path / file)
        for file in sorted(glob.glob("**", root_dir=path, recursive=True))
        if not _is_set_aside(file) and (path / file).is_file()
    ]
    kinds = ([file for file in inside if file.lower().endswith(ends)] for ends in ENDINGS)
    return next(filter(None, kinds), [])


def _is_set_aside(file: str, pattern: str = "") -> bool:
    """Whether a name in its path starts with a `_` that the pattern does not spell out."""
    spelled = [part for part in Path(os.path.expanduser(pattern)).parts if part[0] == "_"]
    own = (part for part in Path(file).parts if part[0] == "_" and "=" not in part)
    return any(not any(fnmatch(part, each) for each in spelled) for part in own)


def _is_lock(file: str) -> bool:
    """Excel keeps one beside a workbook while that is open."""
    return Path(file).name.startswith("~$") and file.lower().endswith(WORKBOOKS)


def is_parquet(file: str, table: Table) -> bool:
    """A CSV with no header starts with a private cell, which must not decide this."""
    with open(file, "rb") as stream:
        seems = not table.csv.names and stream.read(4) == b"PAR1"
    return seems or file.lower().endswith(_PARQUET)


def _stored_table(cursor: Connection, table: Table, database: str) -> exp.Table:
    try:
        parts = [part.name for part in exp.to_table(table.source, dialect="duckdb").parts]
    except (ParseError, TokenError):
        parts = [table.source]
    schema, name = ["main", *parts][-2:]
    stored = exp.table_(name, schema, database, quoted=True)
    try:
        cursor.sql(to_sql(select([exp.Star()], stored)))
    except duckdb.CatalogException:
        fix = "Name one of its tables or views, as TABLE or SCHEMA.TABLE."
        problem = f"the database has no table `{table.source}`"
        raise table.place.at("source").error(problem, fix) from None
    return stored
