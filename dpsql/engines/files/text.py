"""One file of a table while it is read: its lines, and what is wrong with them."""

import codecs
import gzip
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dpsql.engines.files.scan import FIRST, Fault, Faults
from dpsql.policy.csv import AmbiguityError, Setting
from dpsql.policy.model import Nobody, Table

Line = tuple[int, str]  # its number in the file, from 1, and its text

MAX_LINE = 2_000_000  # bytes
PACKED = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # how a workbook or an archive starts
_GUESSED = ("ascii", "utf-8", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "cp1252")
_FOREIGN = "[À-ÿ]{4}|[ÂÃ][\xa0-\xbf]"  # another encoding, read as Windows-1252
_ENCODINGS = [Setting("encoding", name) for name in ("utf-8", "cp1250", "cp1251", "cp1252")]
codecs.register_error("dpsql", lambda error: ("\udcff", getattr(error, "end", 0)))


class Run(str):
    """Lines that `File.plain` matches. They pass as one, as that is many times quicker."""


@dataclass
class File:
    table: Table
    path: str
    faults: dict[str, Faults]  # by cause, of all the table's files
    counts: str = "line"  # what the owner knows its lines as
    pinned: bool = False  # whether the policy says how it is written
    length: int = 0  # rows so far, those that are left out too
    above: str = ""  # the last line that `skip` passes over
    plain: re.Pattern[str] | None = None  # set once its header is known
    in_quotes: bool = False  # whether the last line ended so, in which case the next is no row
    is_row: Callable[[int, str], bool] | None = None  # whether a line's bare CRs are inside cells

    @property
    def is_private(self) -> bool:
        return not isinstance(self.table.privacy_unit, Nobody)

    def at(self, number: int) -> str:
        return f"{self.counts} {number} of {self.path}"

    def note(self, number: int, cause: str) -> None:
        faults = self.faults.setdefault(cause, Faults(None, 0, []))
        faults.count += 1
        faults.first += [Fault(self.path, number, cause)] * (faults.count <= FIRST)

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
        skip, said, number = self.table.csv.skip or 0, self.table.csv.encoding, 1
        wrong = f"\udcff|{_FOREIGN}" if encoding == "cp1252" and not said else "\udcff"
        errors = "replace" if said else "dpsql"
        with self._open("rt", encoding=encoding, errors=errors, newline="\n") as stream:
            while block := (stream.read(2**16) + stream.readline()).replace("\r\n", "\n"):
                if not block.isascii() and (found := re.search(wrong, block)):
                    where = self.at(number + _breaks(block[: found.start()]))
                    problem = f"{where} does not seem to be in {encoding}"
                    raise AmbiguityError(self.table.place, problem, _ENCODINGS)
                for text in self._cut(block):
                    is_row = "\r" in text and self.is_row and self.is_row(number, text)
                    for line in [text] if is_row or "\r" not in text else text.split("\r"):
                        if number <= skip:
                            self.above = line.lstrip("\ufeff")
                        else:
                            yield (
                                number,
                                line
                                if isinstance(line, Run)
                                else line.lstrip("\ufeff").rstrip("\r"),
                            )
                        number += 1 + _breaks(line)

    def _cut(self, block: str) -> Iterator[str]:
        start, is_short = 0, len(block) < MAX_LINE // 4
        while start < len(block):
            plain = self.plain if is_short and not self.in_quotes else None
            run = plain and plain.match(block, start)
            end = run.end() if run else block.find("\n", start) + 1 or len(block)
            yield Run(block[start : end - 1]) if run else block[start:end].rstrip("\n")
            start = end

    def _open(self, mode: str, **options: str) -> Any:
        opener: Any = gzip.open if self.path.endswith(".gz") else open
        return opener(self.path, mode, **options)


def _breaks(text: str) -> int:
    return text.count("\n") + text.count("\r")
