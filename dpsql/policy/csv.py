"""The `csv` key of a table: how its file is written. What it leaves out is guessed."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from dpsql.policy.section import Place, Section
from dpsql.sql.types import fold

Line = tuple[int, str]  # its number in the file, from 1, and its text

SEP_LINE = re.compile(r'(?i)"?sep=([^"])\W*$')  # by which Excel is told the delimiter
_DELIMITERS = ",;\t|"
_QUOTING = (('"', '"'), ('"', "\\"), ("'", "'"))  # a quote, and what escapes it
_NUMERIC = re.compile(r"[-+]?\.?\d[\d.,:/ T-]*")  # a number, date or time


@dataclass(frozen=True)
class CsvFormat:
    delimiter: str | None = None
    encoding: str | None = None
    skip: int | None = None  # lines above the header
    names: tuple[str, ...] | None = None  # of the columns of a file that has no header
    date_format: str | None = None
    decimal: str | None = None


def read_csv_format(section: Section) -> CsvFormat:
    section.only(("delimiter", "encoding", "skip", "names", "date_format", "decimal"))
    delimiter, encoding = section.get("delimiter", str), section.get("encoding", str)
    skip, names = section.get("skip", int), section.get("names", list)
    date_format, decimal = section.get("date_format", str), section.get("decimal", str)

    def require(key: str, holds: bool, wanted: str) -> None:
        if key in section.entries and not holds:
            problem = f"cannot be {section.entries[key]!r}"
            raise section.place.at(key).error(problem, f"Write {wanted}.")

    one_character = bool(re.fullmatch(r'[^"\r\n]', delimiter or ""))
    require("delimiter", one_character, r'one character, such as ";" or "\t"')
    require("encoding", _is_encoding(encoding or ""), 'one such as "utf-8" or "windows-1252"')
    require("skip", (skip or 0) >= 0, "the number of lines above the header")
    require("names", _are_names(names or []), 'different names, such as ["id", "age"]')
    require("date_format", _is_date_format(date_format or ""), 'a whole date, such as "%d/%m/%Y"')
    require("decimal", decimal in (".", ","), '"." or ","')
    return CsvFormat(
        delimiter, encoding, skip, tuple(names) if names else None, date_format, decimal
    )


@dataclass(frozen=True)
class Dialect:
    """How a line is cut into cells. Its patterns mean the same to Python and to DuckDB."""

    delimiter: str
    quote: str = '"'
    escape: str = '"'

    @property
    def separator(self) -> str:
        return re.escape(self.delimiter) if self.delimiter.isascii() else self.delimiter

    @property
    def opened(self) -> str:
        """A quoted cell without its closing quote."""
        quote = self.quote
        inside = f"[^{quote}]|{quote}{quote}" if self.escape == quote else rf"[^{quote}\\]|\\."
        return f"{self._padding}{quote}(?:{inside})*"

    @property
    def quoted(self) -> str:
        return f"{self.opened}{self.quote}{self._padding}"

    @property
    def cell(self) -> str:
        """A cell and the delimiter after it. A quote that is out of place is plain text."""
        return f"({self.quoted}|[^{self.separator}]*){self.separator}"

    @property
    def _padding(self) -> str:
        return "" if self.delimiter == " " else " *"

    def split(self, line: str) -> list[str]:
        """The cells of a line, as they are written."""
        return [cell.strip() for cell in re.findall(self.cell, line + self.delimiter, re.DOTALL)]

    def cells(self, line: str) -> list[str]:
        escaped = self.escape + self.quote
        return [
            cell[1:-1].replace(escaped, self.quote).strip() if self.is_quoted(cell) else cell
            for cell in self.split(line)
        ]

    def is_quoted(self, cell: str) -> bool:
        return cell.startswith(self.quote) and bool(re.fullmatch(self.quoted, cell, re.DOTALL))

    def unclosed(self, line: str) -> bool:
        """Whether the line ends inside a quoted cell."""
        if self.quote not in line:
            return False
        return bool(re.fullmatch(f"(?s)(?>{self.cell})*?{self.opened}", line + self.delimiter))


def guess_dialect(head: Sequence[Line], csv: CsvFormat, place: Place, file: str) -> Dialect:
    """The dialect that cuts the longest run of a file's first lines, and most evenly."""
    lines = [text for _, text in head if text.strip()]
    said = SEP_LINE.match(lines[0]) if lines else None
    delimiters = csv.delimiter or (said[1] if said else _DELIMITERS)
    scores = {}
    for dialect in (_guess_quoting(delimiter, lines) for delimiter in delimiters):
        rows = [dialect.split(line) for line in _whole(lines, dialect)]
        width, count = _commonest(map(len, rows))
        header = any(len(row) >= width and not _has_numbers(row) for row in rows)
        runs = groupby(len(row) > 1 for row in rows)
        run = max((sum(is_cut) for _, is_cut in runs), default=0)
        # With short rows the commonest width may be one, but then the first line is wider.
        plausible = width > 1 or (bool(rows) and len(rows[0]) > 1)
        scores[dialect] = (run, count, header) if plausible else (0, 0, False)
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    if others and scores[best] == scores[others[0]] and scores[best][0]:
        problem = f"the cells of {file} may end at {best.delimiter!r} or {others[0].delimiter!r}"
        raise place.at("delimiter").error(problem, 'Say which, as in csv = { delimiter = ";" }.')
    return best


def find_header(
    head: Sequence[tuple[int, list[str]]],
    csv: CsvFormat,
    known: Collection[str],
    place: Place,
    file: str,
) -> tuple[int, tuple[str, ...]]:
    """The number of the last line above the data, and the names of the columns.

    `head` has the first rows that hold anything, with their line numbers. `known` has the folded
    names that the policy uses. Names are public, so a line that may be a row is never taken.
    """
    if csv.names and csv.skip is not None:
        return csv.skip, csv.names
    rows = [cells for _, cells in head]
    width = len(csv.names or ()) or _commonest(map(_reach, rows))[0]
    named = [i for i, row in enumerate(rows) if known and set(known) <= set(map(fold, row))]
    wide = [i for i, row in enumerate(rows) if 2 * sum(map(bool, row)) > width]
    if csv.names:
        start = next((i for i, row in enumerate(rows) if 2 * len(row) > width), 0)
        if rows and list(map(fold, rows[start])) == list(map(fold, csv.names)):
            return head[start][0], csv.names
        return head[start][0] - 1 if rows else 0, csv.names
    start = 0 if csv.skip is not None else [*named, *wide, 0][0]
    number, header = head[start]
    if csv.skip is None and not named and not _is_header(header, rows[start + 1 :]):
        fix = (
            f"If it is, write csv = {{ skip = {number - 1} }}. If the header is further down, skip "
            'the lines above it. If there is none, write csv = { names = ["id", ...] }.'
        )
        raise place.error(f"line {number} of {file} does not look like a header", fix)
    return number, _names(header[: max(_reach(row[: len(header)]) for row in rows[start:])])


def _guess_quoting(delimiter: str, lines: list[str]) -> Dialect:
    def score(dialect: Dialect) -> int:
        cells = (cell for line in lines if dialect.quote in line for cell in dialect.split(line))
        return sum(map(dialect.is_quoted, cells))

    first = lines[0] if lines else ""
    quoting = _QUOTING if first.startswith("'") else _QUOTING[:2]
    return max((Dialect(delimiter, *marks) for marks in quoting), key=score)


def _whole(lines: list[str], dialect: Dialect) -> list[str]:
    """The lines without any text in double quotes, which may hold delimiters and line breaks."""
    if dialect.escape != '"':
        return lines
    quoted = f'(?<![^\n{_DELIMITERS} ])"(?:[^"]|"")*+"(?![^\n{_DELIMITERS} ])'
    return re.sub(quoted, "text", "\n".join(lines)).split("\n")


def _is_header(header: list[str], below: list[list[str]]) -> bool:
    below = [row for row in below if row != header]
    recurs = any(a and a == b for row in below for a, b in zip(header, row, strict=False))
    # A title or a heading over several columns has gaps where the header under it has none.
    under = below[0] if below and not _has_numbers(below[0]) else []
    has_gaps = sum(map(bool, header[1:])) < sum(map(bool, under[1:]))
    return not (_has_numbers(header) or recurs or has_gaps)


def _names(header: list[str]) -> tuple[str, ...]:
    """As DuckDB names columns, empty and repeated names too."""
    names: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    for index, cell in enumerate(header):
        name = cell or f"column{index:0{len(str(len(header) - 1))}}"
        while (key := fold(name)) in names:
            repeats[key] += 1
            name = f"{name}_{repeats[key]}"
        names[key] = name
    return tuple(names.values())


def _has_numbers(row: list[str]) -> bool:
    return any(map(_NUMERIC.fullmatch, row))


def _reach(row: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _commonest(widths: Iterable[int]) -> tuple[int, int]:
    return max(Counter(widths).items(), key=lambda item: item[::-1], default=(0, 0))


def _is_encoding(name: str) -> bool:
    try:
        b"text".decode(name, "replace")
    except (LookupError, ValueError):
        return False
    return True


def _are_names(names: list[object]) -> bool:
    good = {fold(name) for name in names if isinstance(name, str) and name and name.isprintable()}
    return 0 < len(good) == len(names)


def _is_date_format(text: str) -> bool:
    """Whether it has one year, month and day, and only codes that DuckDB reads."""
    codes = re.findall("%(.?)", text)
    whole = all(sum(map(codes.count, part)) == 1 for part in ("Yy", "mbB", "d"))
    return whole and len(set(codes)) == len(codes) and set(codes) <= set("YymbBdaAHIMSfp")
