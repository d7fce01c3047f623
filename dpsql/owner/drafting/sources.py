"""From the files on the command line to named tables, with sources relative to the policy."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path

from sqlglot import exp

from dpsql.engines.sources import DATABASE, ENDINGS, WORKBOOKS
from dpsql.engines.versions.locks import is_written_here
from dpsql.errors import PolicyError
from dpsql.owner.reader import Reader
from dpsql.sql.trees import template, to_sql
from dpsql.sql.types import fold

_OTHER_DATA = (".json", ".dat", ".data", ".tab", ".psv", ".duckdb", ".db", ".sqlite", ".zip")
_STORED = """
    SELECT table_schema, table_name FROM information_schema.tables
    WHERE table_catalog = $database ORDER BY table_schema, table_name
"""


@dataclass(frozen=True)
class Found:
    name: str
    source: str
    given: str  # as the owner would call it: its path, or its name in the database


def find_database(paths: Sequence[str], folder: Path) -> tuple[str | None, list[str]]:
    """The DuckDB file among the paths, relative to the policy's folder, and the other paths."""
    databases = [path for path in dict.fromkeys(paths) if _is_database(path)]
    if len(databases) > 1:
        raise PolicyError(f"A policy reads one database, not {' and '.join(databases)}.")
    rest = [path for path in paths if path not in databases]
    return _relative(Path(databases[0]), folder) if databases else None, rest


def find_tables(paths: Sequence[str], reader: Reader) -> list[Found]:
    policy = reader.policy
    tables = list(_stored(reader)) if policy.database else []
    for table in (table for path in paths for table in _files(path, reader)):
        prefix = "./" if policy.database and "/" not in table.source else ""  # or it names a table
        tables.append(Found(table.name, prefix + table.source, table.given))
    if not tables:
        raise PolicyError("The database has no tables.")
    return named(tables)


def named(tables: Sequence[Found]) -> list[Found]:
    """Each under a plain name of its own. Only a workbook may come again, for another sheet."""
    found = dict[str, Found]()
    for table in tables:
        is_again = any(other.source == table.source for other in found.values())
        if is_again and not table.source.lower().endswith(WORKBOOKS):
            continue
        base = re.sub(r"\W+", "_", table.name).strip("_").lower() or "data"
        base = f"t_{base}" if base[0].isdigit() else base
        name = next(n for i in count(1) if (n := f"{base}_{i}" if i > 1 else base) not in found)
        found[name] = Found(name, table.source, table.given)
    return list(found.values())


def _stored(reader: Reader) -> Iterator[Found]:
    for schema, name in reader.rows(template(_STORED, database=DATABASE)):
        yield Found(name, stored_name(schema, name), name)


def stored_name(schema: str, name: str) -> str:
    """The `source` of a table in a DuckDB file."""
    quoted = not re.fullmatch(r"\w+", schema + name, re.ASCII)
    return to_sql(exp.table_(name, None if schema == "main" else schema, quoted=quoted))


def _files(given: str, reader: Reader) -> Iterator[Found]:
    path, folder = Path(given), reader.policy.folder
    if os.path.isdir(given) and (tables := _tables_inside(path, reader)):
        for inner in tables:
            yield from _files(str(inner), reader)
    elif os.path.exists(given):
        yield Found(_stem(Path(os.path.abspath(path)).name), _relative(path, folder), given)
    elif glob.glob(given, recursive=True):
        fixed = Path(*takewhile(lambda part: glob.escape(part) == part, path.parts))
        pattern, above = path.relative_to(fixed), _relative(fixed, folder)
        name = re.sub(r"\[.*?\]|[*?]", "", _stem(pattern.name)).strip("-_. ")
        source = Path(glob.escape(above), pattern).as_posix()
        source = f"./{source}" if source.startswith("~") else source
        yield Found(name if name not in ("", "part") else fixed.resolve().name, source, given)
    else:
        raise PolicyError(f"There is no file or folder at `{given}`.")


def _tables_inside(folder: Path, reader: Reader) -> list[Path]:
    """What a folder holds, unless that is the parts of one table: names alike but for numbers."""
    inside = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith((".", "_", "~$"))
        and any(map(_is_data, [path, *path.rglob("*")]))
    ]
    shapes = {re.sub(r"[0-9a-f]{8}-[-0-9a-f]{27}|=.*|\d+", "", path.name) for path in inside}
    return inside if len(shapes) > 1 or _differ(inside, reader) else []


def _differ(files: Sequence[Path], reader: Reader) -> bool:
    """Whether the first and the last each have a column of their own. Parts may only gain some."""
    if len(files) < 2 or not (files[0].is_file() and files[-1].is_file()):
        return False
    table = next(iter(reader.policy.tables.values()))
    try:
        first, last = (
            set(map(fold, reader.open(replace(table, source=str(file.absolute()))).types))
            for file in (files[0], files[-1])
        )
    except PolicyError:  # which is told when the table is opened
        return False
    return bool(first - last and last - first)


def passed_over(paths: Sequence[str]) -> list[str]:
    """The files in the given folders that seem to hold data, but that a folder does not give."""
    folders = (Path(path) for path in paths if os.path.isdir(path))
    inside = (file for folder in folders for file in sorted(folder.iterdir()))
    unread = (file for file in inside if file.suffix.lower() in _OTHER_DATA and not _is_data(file))
    given = {os.path.abspath(path) for path in paths}
    return [str(f) for f in unread if f.name[0] not in "._" and os.path.abspath(f) not in given]


def _is_data(path: Path) -> bool:
    return any(map(path.name.lower().endswith, ENDINGS)) and path.is_file()


def _stem(name: str) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", name)).stem


def _relative(path: Path, folder: Path) -> str:
    """A link keeps its own name, as it may be moved to newer data."""
    real = path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name
    relative = Path(os.path.relpath(real, folder)).as_posix()
    if re.search("[\ud800-\udfff]", relative):
        raise PolicyError(f"A policy cannot name `{path}`, which is not UTF-8. Rename it.")
    return f"./{relative}" if relative.startswith("~") else relative


def _is_database(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    if is_written_here(path):  # closing it would free the lock of a database's writer
        return not _is_data(Path(path))
    with open(path, "rb") as file:
        start = file.read(16)
    return start[8:12] == b"DUCK" and b"\0" in start[12:]
