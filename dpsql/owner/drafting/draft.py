"""Draft a policy for some files or a database, see that it opens, and write it."""

import glob
import os
import re
import tomllib
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from dpsql.engines.embedded import first_line
from dpsql.errors import PolicyError
from dpsql.owner.drafting import postgres
from dpsql.owner.drafting.declared import Constraint, as_links, in_duckdb
from dpsql.owner.drafting.describe import describe
from dpsql.owner.drafting.dialog import Dialog, Said
from dpsql.owner.drafting.id_types import common_types
from dpsql.owner.drafting.identifiers import why_identifier
from dpsql.owner.drafting.keys import Keys
from dpsql.owner.drafting.links import Links
from dpsql.owner.drafting.options import said_csv, said_tables, said_unit
from dpsql.owner.drafting.privacy_unit import Deciding, Decision
from dpsql.owner.drafting.profile import Candidate, profile
from dpsql.owner.drafting.settle import settle
from dpsql.owner.drafting.sources import Found, find_database, find_tables, named
from dpsql.owner.drafting.spoiled import mended
from dpsql.owner.drafting.text import DraftTable, as_toml
from dpsql.owner.drafting.undecided import undecided
from dpsql.owner.reader import Opened, Reader, reading
from dpsql.policy.load import from_entries
from dpsql.policy.model import Nobody, Policy, Table, Unit
from dpsql.policy.schema import fit
from dpsql.policy.urls import POSTGRES_SCHEMES
from dpsql.sql.types import Kind, kind


def draft(paths: Sequence[str], target: str, said: Said, dialog: Dialog | None) -> list[DraftTable]:
    """The whole policy is written at `target`, or nothing is. No file is ever replaced."""
    if os.path.lexists(target):
        raise _exists(target)
    if not (folder := Path(target).resolve().parent).is_dir():
        raise PolicyError(f"There is no folder {folder} to write the policy in.")
    try:
        server = _server(paths)
        tables, url = (
            _from_server(server, target, said, dialog)
            if server
            else _from_files(paths, folder, target, said, dialog)
        )
    except duckdb.Error as error:
        raise PolicyError(f"A source cannot be read: {first_line(error)}.") from None
    _create(Path(target), as_toml(tables, url))
    return tables


def _server(paths: Sequence[str]) -> str | None:
    """What is meant for a server may hold a password, so it is never quoted."""
    urls = [p for p in paths if re.search(r":/|(?i:password)=", p) and not os.path.exists(p)]
    urls = [url for url in urls if not glob.glob(url, recursive=True)]
    if urls and (len(paths) > 1 or urls[0].partition("://")[0] not in POSTGRES_SCHEMES):
        raise PolicyError(
            "Give files, folders or a DuckDB database, or else one URL alone, as in "
            "postgresql://USER@HOST/DATABASE. For Spark, write the policy yourself."
        )
    return urls[0] if urls else None


def _from_files(
    paths: Sequence[str], folder: Path, target: str, said: Said, dialog: Dialog | None
) -> tuple[list[DraftTable], str | None]:
    database, paths = find_database(paths, folder)
    url = database and f"duckdb:{database}"
    with reading(_bare(target, url)) as reader:
        found = said_tables(said, find_tables(paths, reader))
        first = _bare(target, None, _entries(found, said)).tables.values()
        opened = _opened(first, lambda table: settle(reader, _hinted(table, said), dialog))
        tables = _tables(reader, found, opened, in_duckdb(reader), said, dialog)
        policy = from_entries(tomllib.loads(as_toml(tables, url)), target)
        return _tried(reader, tables, policy), url


def _from_server(
    url: str, target: str, said: Said, dialog: Dialog | None
) -> tuple[list[DraftTable], str | None]:
    found, constraints = postgres.catalog(_bare(target, url))
    found = said_tables(said, named(found))
    first = _bare(target, url, _entries(found, said))
    with reading(_bare(target, None)) as reader:
        opened = _opened(first.tables.values(), partial(postgres.sample, reader, first))
        tables = _tables(reader, found, opened, constraints, said, dialog)
    policy = from_entries(tomllib.loads(as_toml(tables, url)), target)
    fit(policy, postgres.types_of(policy))
    return tables, postgres.without_secrets(url)


def _opened(tables: Collection[Table], open_: Callable[[Table], Opened]) -> dict[str, Opened]:
    opened = {}
    for table in tables:
        try:
            opened[table.name] = open_(table)
        except PolicyError as error:
            if len(tables) == 1:
                raise
            way = f"To do without this table, add --leave-out {table.name}"
            raise PolicyError(f"{str(error).rstrip()}\n{way}") from None
    return opened


def _tried(reader: Reader, tables: Sequence[DraftTable], policy: Policy) -> list[DraftTable]:
    """Open the draft as a query would, and pin the settings that its types have come to need."""
    opened = {table.name: reader.open(table) for table in policy.tables.values()}
    fit(policy, {name: each.types for name, each in opened.items()})
    return [
        replace(table, settings=opened[table.name].source.format.settings())
        if table.privacy_unit
        else table
        for table in tables
    ]


def _entries(found: Sequence[Found], said: Said) -> dict[str, Any]:
    """Each table is private for now, unless it is said to be public."""
    decided, csv, entries = said_unit(said, found), said_csv(said, found), {}
    for table in found:
        is_public = decided.get(table.name) == Decision(Nobody())
        unit = "public" if is_public else "one_row_per_person"
        entries[table.name] = {"source": table.source, unit: True, "csv": csv.get(table.name, {})}
    return entries


def _tables(
    reader: Reader,
    found: Sequence[Found],
    opened: Mapping[str, Opened],
    constraints: Sequence[Constraint],
    said: Said,
    dialog: Dialog | None,
) -> list[DraftTable]:
    columns = {name: profile(reader, each) for name, each in opened.items()}
    every, keys = [c for each in columns.values() for c in each], Keys(reader)
    links = Links(keys, every, as_links(constraints, found, columns))
    deciding = Deciding(columns, links, dialog, said_unit(said, found))
    decided = deciding.decide(said.units)
    left = [name for name in opened if name not in decided]
    if left and not (dialog and decided):  # on a terminal the owner has chosen to leave them out
        raise undecided(left, decided, deciding.likely)
    types: dict[Candidate, str] = {}
    for name, decision in decided.items():
        types |= _id_type(reader, opened[name], decision)
    types |= common_types(decided.values(), keys, types)
    ids = [c for d in decided.values() for c in (*d.columns, *d.key)]
    for name in decided:
        plain = [c for c in columns[name] if c not in ids and not why_identifier(c)]
        types |= mended(reader, opened[name], plain)
    joined_on = ids if len(ids) > 1 else []
    return [describe(opened[n], columns[n], decided.get(n), joined_on, types) for n in opened]


def _hinted(table: Table, said: Said) -> Table:
    """The name of the unit shows which line is the header. The table need not have it."""
    own = (unit.partition(".")[2] for unit in said.units if unit.startswith(f"{table.name}."))
    name = next(own, None) or next((unit for unit in said.units if "." not in unit), None)
    return (
        replace(table, privacy_unit=Unit(name))
        if name and table.privacy_unit != Nobody()
        else table
    )


def _id_type(reader: Reader, opened: Opened, decision: Decision) -> dict[Candidate, str]:
    """Text that passed for numbers is read again as ids, so that 1.10 and 1.1 stay apart."""
    id_ = decision.columns[0] if len(decision.columns) == 1 else None
    if not id_ or id_.name not in opened.source.guessed_types or kind(id_.type) is not Kind.FLOAT:
        return {}
    return {
        id_: reader.open(replace(opened.table, privacy_unit=decision.privacy_unit)).types[id_.name]
    }


def _bare(target: str, url: str | None, tables: Mapping[str, Any] | None = None) -> Policy:
    tables = tables or {"none": {"source": "none", "public": True}}
    engine = {"url": url} if url else {}
    return from_entries({"budget": {"epsilon": 1}, "engine": engine, "tables": tables}, target)


def _exists(target: object) -> PolicyError:
    return PolicyError(f"{target} is there already, and is left as it is. Give -p another path.")


def _create(target: Path, text: str) -> None:
    """A link to a finished file is made whole or not at all, and never in place of another."""
    finished = target.with_name(f".dpsql-{uuid.uuid4().hex}")
    try:
        with open(finished, "x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.link(finished, target)
    except FileExistsError:
        raise _exists(target) from None
    except OSError as error:
        raise PolicyError(f"{target} cannot be written: {error.strerror}.") from None
    finally:
        if os.path.lexists(finished):
            finished.unlink()
