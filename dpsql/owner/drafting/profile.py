"""What a draft is proposed from: a table's names, and its first rows. None of these is written."""

from dataclasses import dataclass
from functools import cached_property

from dpsql.owner.looks import are_codes
from dpsql.owner.reader import Opened, Reader, blaming
from dpsql.owner.words import Meaning, meanings
from dpsql.policy.schema import KEY_PART_KINDS
from dpsql.sql.trees import cast, column, select
from dpsql.sql.types import Kind, kind
from dpsql.sql.views import source_table

FIRST_ROWS = 2000
ENOUGH = 20  # values, below which agreement may be chance


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column whose type can be that of an id, or of a part of a key."""

    table: str
    name: str
    type: str
    meaning: Meaning
    cells: list[str]  # of the first rows, without NULL
    is_whole: bool  # whether the reader has all rows of its table

    @property
    def is_plain(self) -> bool:
        """Whether its type is one that ids usually have."""
        return kind(self.type) in (Kind.INTEGER, Kind.TEXT, Kind.UUID)

    @property
    def is_text(self) -> bool:
        return kind(self.type) in (Kind.TEXT, Kind.UUID)

    @property
    def is_date(self) -> bool:
        return kind(self.type) is Kind.DATE

    @cached_property
    def variety(self) -> int:
        """The number of distinct cells in the first rows."""
        return len(set(self.cells))

    @cached_property
    def is_prose(self) -> bool:
        return any(" " in cell for cell in self.cells)

    @cached_property
    def is_code(self) -> bool:
        return self.is_text and are_codes(self.cells)

    @cached_property
    def may_be_id(self) -> bool:
        return self.is_plain and self.variety >= ENOUGH and not self.is_prose

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"


def profile(reader: Reader, opened: Opened) -> list[Candidate]:
    table, meant = opened.table.name, meanings(opened.table.name, opened.types)
    types = {name: type_ for name, type_ in opened.types.items() if kind(type_) in KEY_PART_KINDS}
    texts = [cast(column(name), "VARCHAR") for name in types]
    with blaming(opened.table):
        rows = reader.rows(select(texts, source_table(table)).limit(FIRST_ROWS)) if types else []
    cells = ([row[i] for row in rows if row[i] is not None] for i in range(len(types)))
    return [
        Candidate(table, name, type_, meant[name], own, opened.is_whole)
        for (name, type_), own in zip(types.items(), cells, strict=True)
    ]
