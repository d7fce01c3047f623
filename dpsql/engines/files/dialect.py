"""How a line is cut into cells. Only the line itself and the header have a say in that."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from dpsql.engines.embedded import Connection
from dpsql.engines.files.text import File
from dpsql.engines.files.values import POINT
from dpsql.policy.csv import ALIGNED, AmbiguityError, Setting
from dpsql.sql.types import fold

DELIMITERS = (",", ";", "\t", "|")
SEP_LINE = re.compile(r'(?i)"?sep=([^"])\W*$')  # by which Excel is told the delimiter
NUMERIC = re.compile(rf"[-+]?\.?\d[\d.,:/ T{POINT}-]*")  # a number, date or time
_QUOTED = r'(?<![^\n,;\t| ])"(?:[^"]|"")*+"(?![^\n,;\t| ])'
_WORD, _PHRASE = r'"[^"]*"|\S+', r'"[^"]*"|\S+(?: [^\s"]\S*)*'
_SNIFF = "SELECT Escape FROM sniff_csv(?, delim = ?, quote = ?, ignore_errors = true)"


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quote: str = '"'
    escape: str = '"'

    @cached_property
    def patterns(self) -> dict[str, re.Pattern[str]]:
        """A quote that is out of place is plain text."""
        q, end, pad = self.quote, re.escape(self.delimiter), " *" * (self.delimiter != " ")
        inside = f"[^{q}]++|{q}{q}" if self.escape == q else rf"[^{q}\\]++|\\."
        opened = f"{pad}{q}(?:{inside})*+"
        cell = f"({opened}{q}{pad}|[^{end}]*){end}"
        found = {"cell": cell, "quoted": opened + q, "open": f"(?>{cell})*?{opened}"}
        found["goes on"] = f"{opened}(?:{q}{pad}{end}.*)?"
        return {name: re.compile(pattern, re.DOTALL) for name, pattern in found.items()}

    def split(self, line: str) -> list[str]:
        """The cells of a line, with their quotes."""
        return [cell.strip() for cell in self.patterns["cell"].findall(line + self.delimiter)]

    def has_stray_quote(self, line: str) -> bool:
        cells = self.split(line) if self.quote in line else ()
        return any(self.quote in c and not self.patterns["quoted"].fullmatch(c) for c in cells)

    def cells(self, line: str) -> list[str]:
        quote, escaped = self.quote, self.escape + self.quote
        cells = ((cell, cell[:1] == quote == cell[1:][-1:]) for cell in self.split(line))
        return [c[1:-1].replace(escaped, quote) if is_quoted else c for c, is_quoted in cells]


@dataclass(frozen=True)
class Aligned(Dialect):
    """Columns aligned with spaces. A line that lacks cells has the rest under their names."""

    width: int = 0
    header: tuple[re.Match[str], ...] = ()

    def split(self, line: str) -> list[str]:
        found, words = list(re.finditer(_PHRASE, line)), re.findall(_WORD, line)
        placed: dict[re.Match[str], str] = {}
        for cell in found:
            above = [h for h in self.header if h.start() < cell.end() and cell.start() < h.end()]
            placed |= {above[0]: cell[0]} if len(above) == 1 else {}
        if len(placed) == len(found) < self.width and ("  " in line or len(words) < self.width):
            return [placed.get(name, "") for name in self.header]
        if self.width in (len(words), len(found)) or not self.header:
            return words if len(words) == self.width else [cell[0] for cell in found]
        return [line] * (self.width + 1)  # its cells cannot be told apart, so it is malformed

    def under(self, header: str, known: Iterable[str], *, pinned: bool) -> "Aligned":
        """A name has a space if it is `known`, or if wider gaps give as many names as cells."""
        is_wide = not pinned and len(re.findall(_PHRASE, header)) == self.width > 1
        names = sorted(map(re.escape, known), key=len, reverse=True)
        names.append(_PHRASE if is_wide else _WORD)
        found = tuple(re.finditer(r"(?!\S)|".join(names), header, re.IGNORECASE))
        return Aligned(ALIGNED, width=len(found), header=found)


def guess_dialect(cursor: Connection, file: File, head: Sequence[str], sample: str) -> Dialect:
    csv, first = file.table.csv, head[0] if head else ""
    said = SEP_LINE.match(first)
    delimiter = csv.delimiter or (said[1] if said else _delimiter(file, head))
    if delimiter == ALIGNED:
        widths = [len(re.findall(_PHRASE, line)) for line in head]
        return Aligned(ALIGNED, width=len(csv.names or ()) or max(widths, default=0))
    quote = csv.quote or ("'" if re.match("'[^']*'", first) else '"')
    if csv.quote or not any(f"\\{quote}" in line for line in head):
        return Dialect(delimiter, quote, csv.escape or quote)
    Path(sample).write_text("\n".join(head), "utf-8")
    [(escape,)] = cursor.execute(_SNIFF, [glob.escape(sample), delimiter, quote]).fetchall()
    return Dialect(delimiter, quote, escape if escape == "\\" else quote)


def commonest(widths: Iterable[int]) -> tuple[int, int]:
    return max(Counter(widths).items(), key=lambda item: item[::-1], default=(0, 0))


def has_numbers(row: Iterable[str]) -> bool:
    return any(map(NUMERIC.fullmatch, row))


def _run(flags: Iterable[bool]) -> int:
    return max(sum(run) for _, run in groupby(flags))


def _delimiter(file: File, head: Sequence[str]) -> str:
    """The one that cuts the longest run of lines, and most evenly.

    DuckDB's sniffer tells of no tie, and passes over the header for a column of lists such as a|b.
    """
    lines = re.sub(_QUOTED, "text", "\n".join(head)).split("\n")
    scores: dict[str, tuple[int, int, bool]] = {}
    for mark in DELIMITERS:
        rows = [[cell.strip() for cell in line.split(mark)] for line in lines]
        width, count = commonest(map(len, rows))
        is_named = any(len(row) >= width and not has_numbers(row) for row in rows)
        if width > 1 or len(rows[0]) > 1:  # with short rows, the commonest width may be one
            scores[mark] = (_run(len(row) > 1 for row in rows), count, is_named)
    gaps = [bool(re.search(r"[^\s,;|]  +[^\s,;|]", line)) for line in lines]
    is_gapped = 2 * sum(gaps) >= len(gaps) and all(_run(gaps) > s[0] for s in scores.values())
    is_even = len({len(line.split()) for line in lines}) == 1 and " " in lines[0].strip()
    if is_gapped or (is_even and not scores and lines[1:] and has_numbers(lines[-1].split())):
        return ALIGNED if scores else _spaces_or_none(file, lines)
    if len(best := [mark for mark in scores if scores[mark] == max(scores.values())]) > 1:
        problem = f"the cells of {file.path} may end at {best[0]!r} or {best[1]!r}"
        raise AmbiguityError(file.table.place, problem, [Setting("delimiter", m) for m in best])
    return best[0] if best else ","


def _spaces_or_none(file: File, lines: Sequence[str]) -> str:
    """Lines such as `Flat 1` may have two cells or one."""
    table, words = file.table, lines[-1].split()
    known = {*table.columns, *map(fold, table.own_ids)}
    if len(table.csv.names or ()) == 1 or any(fold(line.strip()) in known for line in lines):
        return ","
    is_padded = len(set(re.findall(" +", "\n".join(lines)))) > 1
    if table.csv.names or is_padded + has_numbers(words) + (len(words) > 2) > 1:
        return ALIGNED
    choices = [Setting("delimiter", ALIGNED), Setting("delimiter", ",")]
    fix = f"Write csv = {{ {choices[0]} }} for several, or csv = {{ {choices[1]} }} for one."
    raise AmbiguityError(table.place, f"{file.path} may have one column or several", choices, fix)
