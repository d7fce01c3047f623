"""What a draft is proposed from: a table's names, and its first rows. None of these is written."""

from dataclasses import dataclass

from dpsql.owner.reader import Opened, Reader, blaming
from dpsql.owner.words import Meaning, meanings
from dpsql.policy.schema import ID_KINDS
from dpsql.sql.trees import cast, column, select
from dpsql.sql.types import Kind, kind
from dpsql.sql.views import source_table

FIRST_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column whose type can be that of an id."""

    table: str
    name: str
    type: str
    meaning: Meaning
    cells: list[str]  # of the first rows, without NULL

    @property
    def is_plain(self) -> bool:
        """Whether its type is one that ids usually have."""
        return kind(self.type) in (Kind.INTEGER, Kind.TEXT, Kind.UUID)

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"


def profile(reader: Reader, opened: Opened) -> list[Candidate]:
    table, meant = opened.table.name, meanings(opened.table.name, opened.types)
    types = {name: type_ for name, type_ in opened.types.items() if kind(type_) in ID_KINDS}
    texts = [cast(column(name), "VARCHAR") for name in types]
    with blaming(opened.table):
        rows = reader.rows(select(texts, source_table(table)).limit(FIRST_ROWS)) if types else []
    return [
        Candidate(table, name, type_, meant[name], [row[i] for row in rows if row[i] is not None])
        for i, (name, type_) in enumerate(types.items())
    ]
