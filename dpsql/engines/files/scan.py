"""What a reader gives for a table. Its faults tell of private rows, so are for the owner alone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from dpsql.engines.embedded import Connection
from dpsql.policy.csv import CsvFormat

FIRST = 5  # places that are kept of each kind of fault


class Fault(NamedTuple):
    file: str  # or the name of a table of the database
    line: int  # from 1; a row, in a workbook, a Parquet file or a table
    cause: str  # what follows "the cell" or "the line" in a sentence


@dataclass
class Faults:
    """The cells of one column that do not fit its type, or else the lines with one fault."""

    column: str | None
    count: int
    first: list[Fault]


@dataclass(frozen=True)
class Scan:
    query: exp.Select
    faults: Callable[[Connection], Iterable[Faults]]
    # What the policy says and what was found. With it and the types, a policy leaves nothing to
    # guess, but for a setting in which the table's files differ, which is None.
    format: CsvFormat = field(default_factory=CsvFormat)
    guessed_settings: tuple[str, ...] = ()  # keys of `csv`
    guessed_types: tuple[str, ...] = ()  # names of columns
    padded: tuple[str, ...] = ()  # folded names of columns that are text only for zeros as in 007
