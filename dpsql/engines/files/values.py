"""Read the text of a cell as its column's type, or as NULL. Nothing here looks at other cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from sqlglot import exp

from dpsql.policy.csv import CsvFormat
from dpsql.sql.trees import Expr, call, literal, template, try_cast
from dpsql.sql.types import MOMENTS, NUMBERS, Kind, kind

ISO_DATE = "%Y-%m-%d"
MISSING = (
    r"(?i) *(n/?a|#n/a|#[a-z/0]+[!?]|<na>|n\.a\.|nan|nat|null|none|\\N|[?.–—]|--?"
    r"|0000-00-00( 00:00:00)?)? *"
)
SPACES = " '’\u00a0\u202f"  # between thousands
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ISO = rf"\d{{4}}(-\d\d?-|/\d\d?/)\d\d?([ T]{_TIME} ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_OTHER_LENGTH = {"%b": "%B", "%B": "%b", "%a": "%A", "%A": "%a"}
_FIELDS = {"%Y": r"\d{4}", "%f": r"\d+", **{f"%{code}": "[A-Za-z]+" for code in "aAbBp"}}


def _number(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d?\d?([{thousands}{SPACES}]\d{{3}})+)"
    return rf"(?i)[-+−]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)"


_MARKS = {".": "point", ",": "comma"}
NUMBER = {".": _number(".", ","), ",": _number(",", ".")}


@dataclass(frozen=True)
class Conversion:
    """How one column is read."""

    type: str
    format: CsvFormat  # as it holds for the column
    text: Expr
    is_number: Expr | None  # whether the file stores the cell as a number, which has a point

    def value(self) -> Expr:
        if self.type == "VARCHAR":
            return present(self.text, self.format.missing or ())
        if kind(self.type) in NUMBERS:
            return _numeric(self._cell(), self.type, self._mark)
        if kind(self.type) in MOMENTS:
            ways = [try_cast(strptime(self._cell(), self._layout), self.type)]
            ways.insert(self._layout != ISO_DATE, iso(self._cell(), self.type))
            return call("coalesce", *ways)
        return exp.Try(this=try_cast(self._cell(), self.type))

    def fault(self) -> Expr | None:
        """Why a cell that holds a value is read as NULL. It is NULL for every other cell."""
        if self.type == "VARCHAR":
            return None
        cell, cause = self._cell(), literal(f"does not fit {self.type}")
        if kind(self.type) in NUMBERS:
            cause = template(
                "CASE WHEN NOT $number THEN $no_number ELSE $unfit END",
                number=matches(cell, NUMBER[self._mark]),
                no_number=f"is not a number with a decimal {_MARKS[self._mark]}",
                unfit=f"is a number that {self.type} cannot hold",
            )
        elif kind(self.type) in MOMENTS:
            cause = literal(f"is not a date written as {self._layout}")
        lost = "CASE WHEN $value IS NULL AND NOT $marker THEN $cause END"
        return template(lost, value=self.value(), marker=matches(cell, MISSING), cause=cause)

    @property
    def _mark(self) -> str:
        return self.format.decimal or "."

    @property
    def _layout(self) -> str:
        return self.format.date_format or ISO_DATE

    def _cell(self) -> Expr:
        markers = [m for m in self.format.missing or () if not re.fullmatch(MISSING, m)]
        cell = present(call("trim", self.text), markers)  # inside quotes too
        if self.is_number is None or self._mark == ".":
            return cell
        either = "CASE WHEN $is_number THEN replace($cell, '.', ',') ELSE $cell END"
        return template(either, is_number=self.is_number, cell=cell)


def present(text: Expr, markers: Sequence[str]) -> Expr:
    """The text, or NULL if it is one of the markers."""
    if not markers:
        return text
    marked = exp.In(this=text.copy(), expressions=[literal(marker) for marker in markers])
    return template("CASE WHEN NOT $marked THEN $cell END", marked=marked, cell=text)


def _numeric(text: Expr, type_: str, mark: str) -> Expr:
    """The first branch is only a quick way for what most cells are."""
    is_integer = kind(type_) is Kind.INTEGER
    quick = r"-?\d+" if is_integer or mark == "," else r"-?\d+(\.\d+)?"
    dropped = ("," if mark == "." else ".") + SPACES
    plain = call("translate", text, literal(f"−{mark}{dropped}"), literal("-."))
    if is_integer:  # DuckDB would round
        whole = r"""CASE WHEN regexp_full_match($x, '[^.eE]*(\.0*)?')
            OR (contains(lower($x), 'e') AND TRY_CAST($x AS DOUBLE) % 1 = 0) THEN $x END"""
        plain = template(whole, x=plain)
    either = "CASE WHEN $quick THEN $cell WHEN $number THEN $plain END"
    tests = {"quick": matches(text, quick), "number": matches(text, NUMBER[mark])}
    return try_cast(template(either, cell=text, plain=plain, **tests), type_)


def iso(text: Expr, type_: str) -> Expr:
    guarded = "CASE WHEN $iso THEN TRY($moment) END"
    return template(guarded, iso=matches(text, _ISO), moment=try_cast(text, type_))


def strptime(text: Expr, layout: str) -> Expr:
    """Alone, DuckDB is slow to fail, takes 24 as the year 24, and `epoch` as a date."""
    clocks = [""] if has_clock(layout) else _CLOCKS
    formats = (literal(date + clock) for date in _spellings(layout) for clock in clocks)
    moment = call("try_strptime", text, call("list_value", *formats))
    return exp.case().when(matches(text, shape(layout)), exp.Try(this=moment))


def _spellings(layout: str) -> list[str]:
    """A name may be short or in full whichever the layout says, as `May` does not show which."""
    codes = [dict.fromkeys((p, _OTHER_LENGTH.get(p, p))) for p in re.findall("%?.", layout)]
    return ["".join(parts) for parts in product(*codes)]


def shape(layout: str) -> str:
    parts = re.findall("%?.", layout)
    digits = r"\d\d" if re.search("%[Yymd]%[Yymd]", layout) else r"\d\d?"
    fields = (_FIELDS.get(p, digits) if p[0] == "%" else f"\\x{{{ord(p):x}}}" for p in parts)
    return "".join(fields) + "( .*)?"


def has_clock(layout: str) -> bool:
    return "%H" in layout or "%I" in layout


def matches(text: Expr, pattern: str) -> Expr:
    return call("regexp_full_match", text, literal(pattern))
