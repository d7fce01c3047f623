"""One thing that the owner should know. It is exact, and may quote a private cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

_LONGEST_QUOTE = 60


class Topic(Enum):
    SOURCE = "source"
    LEDGER = "ledger"
    SHARED_KEY = "shared_key"
    REPEATED_PERSON = "repeated_person"
    BUDGET = "budget"
    REPEATED_VALUE = "repeated_value"
    GUESSED = "guessed"
    PUBLIC_PERSON = "public_person"
    UNREADABLE_CELLS = "unreadable_cells"
    MALFORMED_LINES = "malformed_lines"
    NULL_UNIT = "null_unit"
    ORPHAN_KEY = "orphan_key"
    ID_TYPES = "id_types"
    NULL_KEY = "null_key"
    DUPLICATE_KEY = "duplicate_key"
    OVER_MAX_ROWS = "over_max_rows"
    OUT_OF_BOUNDS = "out_of_bounds"
    OUT_OF_DOMAIN = "out_of_domain"


@dataclass(frozen=True)
class Finding:
    topic: Topic
    problem: str
    fix: str = ""
    table: str | None = None
    column: str | None = None
    count: int | None = None  # the number that `problem` starts with
    details: Sequence[str] = ()  # places in a file, or lines for the policy

    @property
    def is_failure(self) -> bool:
        """Whether queries cannot be answered, or the promise is known not to hold."""
        return self.topic in (Topic.SOURCE, Topic.LEDGER, Topic.SHARED_KEY, Topic.REPEATED_PERSON)


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def such_as(cell: str | None) -> str:
    if cell is None:
        return ""
    return f", such as {cell if len(cell) <= _LONGEST_QUOTE else cell[:_LONGEST_QUOTE] + '…'!r}"
