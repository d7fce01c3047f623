"""What the owner has said beforehand, and how they are asked the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Said:
    """The options of `dpsql init`."""

    units: Sequence[str] = ()  # COLUMN or TABLE.COLUMN
    public: Sequence[str] = ()
    one_row_per_person: Sequence[str] = ()
    csv: Sequence[str] = ()  # TABLE.KEY = VALUE, in TOML
    left_out: Sequence[str] = ()


class Dialog(Protocol):
    def choose(self, question: str, options: Sequence[str], default: int | None = None) -> int:
        """The index of an option."""

    def enter(self, question: str, default: str = "") -> str: ...

    def tell(self, message: str) -> None: ...
