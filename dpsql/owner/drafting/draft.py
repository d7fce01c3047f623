"""Draft a policy for some files, see that it opens, and write it."""

import os
import shlex
import tomllib
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from dpsql.engines.embedded import first_line
from dpsql.errors import PolicyError
from dpsql.owner.drafting.describe import describe
from dpsql.owner.drafting.dialog import Dialog, Said
from dpsql.owner.drafting.id_types import common_types
from dpsql.owner.drafting.identifiers import why_identifier
from dpsql.owner.drafting.links import Links
from dpsql.owner.drafting.options import said_csv, said_whose
from dpsql.owner.drafting.profile import Candidate, profile
from dpsql.owner.drafting.settle import settle
from dpsql.owner.drafting.sources import Found, find_database, find_tables
from dpsql.owner.drafting.spoiled import mended
from dpsql.owner.drafting.text import DraftTable, as_toml
from dpsql.owner.drafting.whose import Deciding, Decision
from dpsql.owner.reader import Opened, Reader, reading
from dpsql.policy.load import from_entries
from dpsql.policy.model import Nobody, Policy, Table, Unit
from dpsql.policy.schema import fit
from dpsql.sql.types import Kind, kind


def draft(paths: Sequence[str], target: str, said: Said, dialog: Dialog | None) -> list[DraftTable]:
    """The whole policy is written at `target`, or nothing is. No file is ever replaced."""
    if os.path.lexists(target):
        raise _exists(target)
    if not (folder := Path(target).resolve().parent).is_dir():
        raise PolicyError(f"There is no folder {folder} to write the policy in.")
    database, paths = find_database(paths, folder)
    url = database and f"duckdb:{database}"
    with reading(_bare(target, url, {"none": {"source": "none", "public": True}})) as reader:
        try:
            tables = _tables(reader, find_tables(paths, reader), said, dialog)
        except duckdb.Error as error:
            raise PolicyError(f"A source cannot be read: {first_line(error)}.") from None
        tables = _tried(reader, tables, from_entries(tomllib.loads(as_toml(tables, url)), target))
    _create(Path(target), as_toml(tables, url))
    return tables


def _tried(reader: Reader, tables: Sequence[DraftTable], policy: Policy) -> list[DraftTable]:
    """Open the draft as a query would, and pin the settings that its types have come to need."""
    opened = {table.name: reader.open(table) for table in policy.tables.values()}
    fit(policy, {name: each.types for name, each in opened.items()})
    return [
        replace(table, settings=opened[table.name].source.format.settings())
        if table.whose
        else table
        for table in tables
    ]


def _tables(
    reader: Reader, found: Sequence[Found], said: Said, dialog: Dialog | None
) -> list[DraftTable]:
    decided, csv = said_whose(said, found), said_csv(said, found)
    entries = {}
    for table in found:  # private for now, unless it is said to be public
        is_public = decided.get(table.name) == Decision(Nobody())
        whose = "public" if is_public else "one_row_per_person"
        entries[table.name] = {"source": table.source, whose: True, "csv": csv.get(table.name, {})}
    first = _bare(reader.policy.place.file, None, entries).tables.values()
    opened = {table.name: settle(reader, _hinted(table, said), dialog) for table in first}
    columns = {name: profile(reader, each) for name, each in opened.items()}
    links = Links(reader, [c for each in columns.values() for c in each])
    decided = Deciding(columns, links, dialog, decided).decide(said.units)
    if not decided:
        raise _undecided(found)
    types: dict[Candidate, str] = {}
    for name, decision in decided.items():
        types |= _id_type(reader, opened[name], decision)
    types |= common_types(decided.values(), links, types)
    ids = [c for d in decided.values() for c in (d.column, d.key) if c]
    for name in decided:
        plain = [c for c in columns[name] if c not in ids and not why_identifier(c)]
        types |= mended(reader, opened[name], plain)
    joined_on = ids if len(ids) > 1 else []
    return [describe(opened[n], columns[n], decided.get(n), joined_on, types) for n in opened]


def _hinted(table: Table, said: Said) -> Table:
    """The name of the unit shows which line is the header. The table need not have it."""
    own = (unit.partition(".")[2] for unit in said.units if unit.startswith(f"{table.name}."))
    name = next(own, None) or next((unit for unit in said.units if "." not in unit), None)
    return replace(table, whose=Unit(name)) if name and table.whose != Nobody() else table


def _id_type(reader: Reader, opened: Opened, decision: Decision) -> dict[Candidate, str]:
    """Text that passed for numbers is read again as ids, so that 1.10 and 1.1 stay apart."""
    id_ = decision.column
    if not id_ or id_.name not in opened.source.guessed_types or kind(id_.type) is not Kind.FLOAT:
        return {}
    return {id_: reader.open(replace(opened.table, whose=decision.whose)).types[id_.name]}


def _bare(target: str, url: str | None, tables: Mapping[str, Any]) -> Policy:
    engine = {"url": url} if url else {}
    return from_entries({"budget": {"epsilon": 1}, "engine": engine, "tables": tables}, target)


def _undecided(found: Sequence[Found]) -> PolicyError:
    table = shlex.quote(found[0].name) if len(found) == 1 else "TABLE"
    ways = {
        "--unit COLUMN": "the column names the person",
        f"--one-row-per-person {table}": "each row is a different person",
        f"--public {table}": "the rows are about nobody, and analysts may read them all",
    }
    lines = "".join(f"\n    {way:{max(map(len, ways))}}  # {when}" for way, when in ways.items())
    names = ", ".join(table.name for table in found)
    return PolicyError(f"Nothing says whose the rows of {names} are. Add one of:{lines}")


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
