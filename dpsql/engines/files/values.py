"""SQL that reads the text `x` of a cell as a type, or as NULL. It looks at no other cell.

It is written as text, as a table may have thousands of columns. The owner's words are `constant`s.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from dpsql.sql.trees import literal, to_sql
from dpsql.sql.types import MOMENTS, NUMBERS, Kind, kind

POINT = "\ufdd0"  # that of a number which a file stores as one, so that it fits either decimal mark
ISO_DATE = "%Y-%m-%d"
MISSING = (
    r"(?i) *(n/?a|#n/a|#[a-z/0]+[!?]|<na>|n\.a\.|nan|nat|null|none|\\N|[?.–—]|--?"
    r"|0000-00-00( 00:00:00)?)? *"
)
SPACES = " '’\u00a0\u202f"  # between thousands
NUMBER = {
    mark: rf"(?i)[-+−]?(((\d+|[1-9]\d?\d?([{other}{SPACES}]\d{{3}})+)([{mark}{POINT}]\d*)?"
    rf"|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)"
    for mark, other in (".,", ",.")
}
_ISO = r"\d{4}(-\d\d?-|/\d\d?/)\d\d?([ T]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?"
_TRIMMED = "if(x LIKE ' %' OR x LIKE '% ' OR length(x) < strlen(x), trim(x), x)"  # trim is slow
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_FIELDS = {"%Y": r"\d{4}", "%f": r"\d+", **{f"%{code}": "[A-Za-z]+" for code in "aAbBp"}}


class Reading(NamedTuple):
    """How the column c0, c1... is read."""

    place: int
    type: str
    markers: tuple[str, ...]  # which stand for NULL
    mark: str  # before decimals
    layout: str  # of dates

    def value(self) -> str:
        type_, mark = self.type, self.mark
        if kind(type_) in MOMENTS:
            ways = [iso(type_), f"TRY_CAST({strptime(self.layout)} AS {type_})"]
            return f"coalesce({', '.join(ways if self.layout == ISO_DATE else ways[::-1])})"
        if kind(type_) not in NUMBERS:
            return f"TRY(TRY_CAST(replace(x, '{POINT}', '.') AS {type_}))"
        quick = r"-?\d+" if kind(type_) is Kind.INTEGER or mark == "," else r"-?\d+(\.\d+)?"
        plain = f"translate(x, {constant(f'−{POINT}{mark},.{SPACES}')}, '-..')"
        if kind(type_) is Kind.INTEGER:  # DuckDB would round
            plain = rf"""CASE WHEN regexp_full_match({plain}, '[^.eE]*(\.0*)?') OR (contains(
                lower(x), 'e') AND TRY_CAST({plain} AS DOUBLE) % 1 = 0) THEN {plain} END"""
        return f"""TRY_CAST(CASE WHEN {fits(quick)} THEN x WHEN {fits(NUMBER[mark])} THEN {plain}
            END AS {type_})"""

    def is_unfit(self) -> str:
        return f"{self.value()} IS NULL AND NOT {fits(MISSING)}"

    def cause(self) -> str:
        if kind(self.type) in NUMBERS:
            return f"""if({fits(NUMBER[self.mark])}, 'is a number that {self.type} cannot hold',
                'is not a number with a decimal {"point" if self.mark == "." else "comma"}')"""
        date = f"is not a date written as {self.layout}"
        return constant(date if kind(self.type) in MOMENTS else f"does not fit {self.type}")


def alike(readings: Iterable[Reading]) -> dict[Reading, list[int]]:
    """The places of the columns that are read in each way, so that its SQL is compiled once."""
    groups: dict[Reading, list[int]] = {}
    for reading in readings:
        groups.setdefault(reading._replace(place=0), []).append(reading.place)
    return groups


def typed(readings: Iterable[Reading], rows: str, text: str = _TRIMMED) -> str:
    """The rows, with the value of each column c0, c1... as v0, v1..."""
    lists, items = [], list[str]()
    for group, (reading, places) in enumerate(alike(readings).items()):
        texts = f"[{', '.join(f'c{i}' for i in places)}]"
        texts = texts if reading.type == "VARCHAR" else f"[{text} FOR x IN {texts}]"
        texts = f"[{_present(reading.markers)} FOR x IN {texts}]"
        lists.append(f"[{reading.value()} FOR x IN {texts}] AS g{group}")
        items += (f"g{group}[{n}] AS v{i}, c{i}" for n, i in enumerate(places, 1))
    rows = f"(SELECT *, {', '.join(lists)} FROM {rows})"
    return f"(SELECT place, number, {', '.join(items)} FROM {rows})"


def stacked(places: list[int], markers: Sequence[str], rows: str) -> str:
    """Each cell `x` of some columns, with its column's place `i`."""
    each = f"unnest({places}) AS i, unnest([{', '.join(f'c{i}' for i in places)}]) AS x"
    rows = (
        f"(SELECT file, number, i, {_TRIMMED} AS x FROM (SELECT file, number, {each} FROM {rows}))"
    )
    return f"(SELECT file, number, i, {_present(markers)} AS x FROM {rows})"


def _present(markers: Sequence[str]) -> str:
    """The cell, or NULL if it is one of the markers."""
    spellings = {"", *markers, *(marker.replace(".", POINT) for marker in markers)}
    return f"CASE WHEN x NOT IN ({', '.join(map(constant, sorted(spellings)))}) THEN x END"


def iso(type_: str) -> str:
    return f"CASE WHEN {fits(_ISO)} THEN TRY(TRY_CAST(x AS {type_})) END"


def strptime(layout: str) -> str:
    """Alone, DuckDB is slow to fail, takes 24 as the year 24, and `epoch` as a date."""
    parts = re.findall("%?.", layout)
    digits = r"\d\d" if re.search("%[Yymd]%[Yymd]", layout) else r"\d\d?"
    shape = "".join(_FIELDS.get(p, digits) if p[0] == "%" else f"\\x{{{ord(p):x}}}" for p in parts)
    # A name may be short or in full whichever the layout says, as `May` does not show which.
    codes = [(p, p.swapcase()) if p.lower() in ("%a", "%b") else (p,) for p in parts]
    clocks = [""] if re.search("%[HI]", layout) else _CLOCKS
    formats = ", ".join(constant("".join(each)) for each in product(*codes, clocks))
    return f"CASE WHEN {fits(shape + '( .*)?')} THEN TRY(try_strptime(x, [{formats}])) END"


def fits(pattern: str) -> str:
    return f"regexp_full_match(x, {constant(pattern)})"


def constant(text: str) -> str:
    return to_sql(literal(text))


def quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
