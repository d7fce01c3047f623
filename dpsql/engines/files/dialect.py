"""How a line is cut into cells. Only the line itself and the header have a say in that."""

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

SEP_LINE = re.compile(r'(?i)"?sep=([^"])\W*$')  # by which Excel is told the delimiter
NUMERIC = re.compile(rf"[-+]?\.?\d[\d.,:/ T{POINT}-]*")  # a number, date or time
_QUOTED = r'(?<![^\n,;\t| ])"(?:[^"]|"")*+"(?![^\n,;\t| ])'
_WORD, _PHRASE = r'"[^"]*"|\S+', r'"[^"]*"|\S+(?: [^\s"]\S*)*'
_SNIFF = """SELECT Quote, Escape
    FROM sniff_csv(?, delim = ?, quote = ?, all_varchar = true, ignore_errors = true)"""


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
        q, cells = self.quote, self.split(line)
        return [
            c[1:-1].replace(self.escape + q, q) if c[:1] == q == c[1:][-1:] else c for c in cells
        ]


@dataclass(frozen=True)
class Aligned(Dialect):
    """Columns aligned with spaces. A line that lacks cells has the rest under their names."""

    width: int = 0
    header: tuple[re.Match[str], ...] = ()

    def split(self, line: str) -> list[str]:
        found, words = list(re.finditer(_PHRASE, line)), re.findall(_WORD, line)
        above = [
            [h for h in self.header if h.start() < f.end() and f.start() < h.end()] for f in found
        ]
        placed = {names[0]: f[0] for names, f in zip(above, found, strict=True) if len(names) == 1}
        if len(placed) == len(found) < self.width:
            return [placed.get(name, "") for name in self.header]
        if len(words) == self.width or len(found) == self.width or not self.header:
            return words if len(words) == self.width else [f[0] for f in found]
        return [line] * (self.width + 1)  # its cells cannot be told apart, so it is malformed

    def under(self, header: str, known: Iterable[str], *, pinned: bool) -> "Aligned":
        """A name has a space if it is `known`, or if wider gaps give as many names as cells."""
        is_wide = not pinned and len(re.findall(_PHRASE, header)) == self.width
        names = [
            *sorted(map(re.escape, known), key=len, reverse=True),
            _PHRASE if is_wide else _WORD,
        ]
        found = tuple(re.finditer(r"(?!\S)|".join(names), header, re.IGNORECASE))
        return Aligned(ALIGNED, width=len(found), header=found)


def guess_dialect(cursor: Connection, file: File, head: Sequence[str], scratch: str) -> Dialect:
    csv, first = file.table.csv, head[0] if head else ""
    said = SEP_LINE.match(first)
    delimiter = csv.delimiter or (said[1] if said else _delimiter(file, head))
    if delimiter == ALIGNED:
        widths = [len(re.findall(_PHRASE, line)) for line in head]
        return Aligned(ALIGNED, width=len(csv.names or ()) or max(widths, default=0))
    quote = csv.quote or ("'" if re.match("'[^']*'", first) else '"')
    if csv.quote or not any(f"\\{quote}" in line for line in head):
        return Dialect(delimiter, quote, csv.escape or quote)
    (sample := Path(scratch, "head.csv")).write_text("\n".join(head), "utf-8")
    [(_, escape)] = cursor.execute(_SNIFF, [str(sample), delimiter, quote]).fetchall()
    return Dialect(delimiter, quote, escape if escape == "\\" else quote)


def commonest(widths: Iterable[int]) -> tuple[int, int]:
    return max(Counter(widths).items(), key=lambda item: item[::-1], default=(0, 0))


def _delimiter(file: File, head: Sequence[str]) -> str:
    """The one that cuts the longest run of lines, and most evenly.

    DuckDB's sniffer tells of no tie, and passes over the header for a column of lists such as a|b.
    """
    lines = re.sub(_QUOTED, "text", "\n".join(head)).split("\n")
    scores: dict[str, tuple[int, int, bool]] = {}
    for mark in (*",;\t|", ALIGNED):
        rows = [re.findall(_PHRASE, x) if mark == ALIGNED else x.split(mark) for x in lines]
        width, count = commonest(map(len, rows))
        run = max(sum(cut) for _, cut in groupby(len(row) > 1 for row in rows))
        named = any(
            len(r) >= width and not any(NUMERIC.fullmatch(c.strip()) for c in r) for r in rows
        )
        if mark == ALIGNED and width > 1 and all(2 * score[0] < run for score in scores.values()):
            return ALIGNED
        # With short rows the commonest width may be one, but then the first line is wider.
        if mark != ALIGNED and max(width, len(rows[0])) > 1:
            scores[mark] = (run, count, named)
    if len(best := [mark for mark in scores if scores[mark] == max(scores.values())]) > 1:
        problem = f"the cells of {file.path} may end at {best[0]!r} or {best[1]!r}"
        raise AmbiguityError(file.table.place, problem, [Setting("delimiter", m) for m in best])
    return best[0] if best else ","
