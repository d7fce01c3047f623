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

DEFAULT_TIME_LIMIT = 3600.0  # a query that is stopped loses its ε, so this errs on the long side
POSTGRES_SCHEMES = frozenset({"postgresql", "postgres"})
SPARK_SCHEMES = frozenset({"spark", "sc"})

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
    memory_limit: int | None  # bytes, past which DuckDB works on disk
    tables: Mapping[str, Table]  # by folded name
    time_limit: float = DEFAULT_TIME_LIMIT  # seconds for one query, which may be infinite
    url: str = field(default="", repr=False)  # of PostgreSQL or Spark; it may hold a password
    server: Serving = field(default_factory=Serving)

    def ids(self, table: Table) -> set[str]:
        """The folded names of its columns by which a row, of any table, finds its person."""
        links = (t.whose for t in self.tables.values() if isinstance(t.whose, ForeignKey))
        names = [link.key for link in links if fold(link.table) == fold(table.name)]
        match table.whose:
            case Unit(column=name) | ForeignKey(via=name):
                names.append(name)
        return set(map(fold, names))
