"""One file of a table while it is read: its lines, and what is wrong with them."""

import codecs
import gzip
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dpsql.engines.files.faults import FIRST, Fault, Faults
from dpsql.policy.csv import AmbiguityError, Setting
from dpsql.policy.model import Table

Line = tuple[int, str]  # its number in the file, from 1, and its text

PACKED = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # how a workbook or an archive starts
_GUESSED = ("ascii", "utf-8", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "cp1252")
_FOREIGN = re.compile("[À-ÿ]{4}|[ÂÃ][\xa0-\xbf]")  # another encoding, read as Windows-1252
_ENCODINGS = [Setting("encoding", name) for name in ("utf-8", "cp1250", "cp1251", "cp1252")]
codecs.register_error("dpsql", lambda error: ("\udcff", getattr(error, "end", 0)))


@dataclass
class File:
    table: Table
    path: str
    counts: str = "line"  # what the owner knows its lines as
    pinned: bool = False  # whether the policy says how it is written
    has_totals: bool = False  # whether it holds people, and someone may have added them up
    length: int = 0  # rows so far, those that are left out too
    above: str = ""  # the last line that `skip` passes over
    faults: dict[str, Faults] = field(default_factory=dict)  # by cause

    def at(self, number: int) -> str:
        return f"{self.counts} {number} of {self.path}"

    def note(self, number: int, cause: str) -> None:
        old = self.faults.get(cause, Faults(None, 0, ()))
        first = (*old.first, Fault(self.path, number, cause))[:FIRST]
        self.faults[cause] = Faults(None, old.count + 1, first)

    def refuse_unless_pinned(self, number: int, problem: str) -> None:
        if not self.pinned:
            keys = "`delimiter`, `skip`, `footer` or `names`"
            fix = f"Correct the {self.counts}. If the file is whole, set {keys} to fit it."
            raise self.table.place.at("csv").error(f"{self.at(number)} {problem}", fix)

    def encoding(self) -> str:
        if self.table.csv.encoding:
            return self.table.csv.encoding
        import chardet

        with self._open("rb") as stream:
            start = stream.read(2**24)
        if start.startswith(PACKED):
            fix = "Give a workbook its own ending, such as .xlsx, or unpack an archive."
            raise self.table.place.at("source").error(f"{self.path} is a workbook or archive", fix)
        found = chardet.detect(start, include_encodings=_GUESSED, max_bytes=2**24)["encoding"]
        return codecs.lookup(found or "ascii").name.replace("ascii", "utf-8")

    def lines(self, encoding: str) -> Iterator[Line]:
        """Those below `skip`. An encoding that was guessed must fit them all."""
        skip, said = self.table.csv.skip or 0, self.table.csv.encoding
        is_western = encoding == "cp1252" and not said
        with self._open("rt", encoding=encoding, errors="replace" if said else "dpsql") as stream:
            for number, line in enumerate(stream, 1):
                if "\udcff" in line or (is_western and _FOREIGN.search(line)):
                    problem = f"{self.at(number)} does not seem to be in {encoding}"
                    raise AmbiguityError(self.table.place, problem, _ENCODINGS)
                text = line.rstrip("\n").lstrip("\ufeff")
                if number > skip:
                    yield number, text
                else:
                    self.above = text

    def _open(self, mode: str, **options: str) -> Any:
        opener: Any = gzip.open if self.path.endswith(".gz") else open
        return opener(self.path, mode, **options)
