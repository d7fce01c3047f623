"""What a policy says. All of it is public."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dpsql.policy.csv import CsvFormat
from dpsql.policy.section import Place
from dpsql.policy.server import Serving
from dpsql.privacy.accounting import Accounting, Cost
from dpsql.sql.types import fold

Bound = int | float | dt.date
Value = Bound | str | bool | dt.time


@dataclass(frozen=True)
class Declared:
    """What the owner says of one column."""

    name: str
    min: Bound | None = None
    max: Bound | None = None
    values: tuple[Value, ...] | None = None
    nullable: bool = True
    type: str | None = None
    hidden: bool = False


@dataclass(frozen=True)
class Unit:
    """A column of the table names the person."""

    column: str


@dataclass(frozen=True)
class ForeignKey:
    """A row belongs to the person of the row in `table` whose `key` equals its `via`."""

    via: str
    table: str
    key: str


@dataclass(frozen=True)
class OneRowPerPerson:
    """Each row is a different person."""


@dataclass(frozen=True)
class Nobody:
    """The table is public."""


Whose = Unit | ForeignKey | OneRowPerPerson | Nobody


@dataclass(frozen=True)
class Table:
    name: str
    place: Place
    source: str  # empty if `connect` is to be given a frame
    whose: Whose
    max_rows: int | None
    columns: Mapping[str, Declared]  # by folded name
    csv: CsvFormat

    def declared(self, column: str) -> Declared:
        return self.columns.get(fold(column), Declared(column))


@dataclass(frozen=True)
class Policy:
    place: Place
    folder: Path
    budget: Cost
    accounting: Accounting
    query: Cost
    ledger: Path
    database: Path | None  # a DuckDB file that holds tables
    url: str = field(repr=False)  # of PostgreSQL or Spark; it may hold a password
    memory_limit: int | None  # bytes, past which DuckDB works on disk
    time_limit: float  # seconds for one query, which may be infinite
    server: Serving
    tables: Mapping[str, Table]  # by folded name

    @property
    def referenced(self) -> set[tuple[str, str]]:
        """The folded table and column of each key that a foreign key refers to."""
        links = (t.whose for t in self.tables.values() if isinstance(t.whose, ForeignKey))
        return {(fold(link.table), fold(link.key)) for link in links}

    def ids(self, table: Table) -> set[str]:
        """The folded names of its columns by which a row, of any table, finds its person."""
        names = {key for parent, key in self.referenced if parent == fold(table.name)}
        match table.whose:
            case Unit(column=name) | ForeignKey(via=name):
                names.add(fold(name))
        return names
