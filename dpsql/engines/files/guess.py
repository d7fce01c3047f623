"""Guess what a policy leaves open about cells: types, decimal marks, date formats, markers.

A column is read in the way that fits all its cells or, where the policy says what kind it is, the
most of them.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from dpsql.engines.embedded import Connection, fetch
from dpsql.engines.files import values
from dpsql.engines.files.values import ISO_DATE, MISSING, NUMBER, POINT, SPACES, Reading, fits
from dpsql.policy.csv import AmbiguityError, CsvFormat, Setting
from dpsql.policy.model import Table
from dpsql.sql.types import MOMENTS, NUMBERS, fold, kind

# In text, `None`, `-` and the like may well be meant.
MISSING_TEXT = ("?", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "\\N")
_USUAL: dict[str, Any] = {"decimal": ".", "date_format": ISO_DATE, "missing": MISSING_TEXT}
_DATES = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(mark.join(("%d", "%b", "%Y")) for mark in (" ", "-", "/", "")),
    *("%Y.%m.%d", "%b %d, %Y", "%b %d %Y", "%b-%d-%Y", "%a, %d %b %Y", "%a, %b %d, %Y"),
)
_SHORT = [f"%{f'{m}%'.join(o)}" for m in "/.-" for o in ("dmy", "mdy", "ymd")] + ["%d-%b-%y"]
_TAGS = {
    **NUMBER,
    "boolean": "(?i)true|false|t|f|yes|no",
    "integer": rf"[-+−]?(\d{{1,38}}|\d+([.,{SPACES}]\d{{3}})+)",
    "id": rf"(0|-?[1-9]\d{{0,37}})([.{POINT}]0)?",
    "digits": r"\d{1,18}",
    "code": r"(\+|0\d).*|\d{39,}",  # a zip code, phone number or id, which a number would change
    "has .": r".*\..*",
    "has ,": ".*,.*",
    "time": r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?",
    "clock": r".*\d:\d.*",
    "zone": r".*:\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)",
    "short year": r"(\d\d?/\d\d?/|\d\d[-.]\d\d[-.]|\d\d?-[A-Z][a-z][a-z]-)\d\d( .*)?",
}
# One cell stands for all that would get its tags. Six or more digits could be a date.
_LIKE = r"""CASE WHEN regexp_full_match(x, '[1-9]\d{0,4}') THEN '1'
    WHEN regexp_full_match(x, '-?[1-9]\d{0,17}\.([1-9]|\d\d|\d{4,})') THEN '1.5'
    ELSE regexp_replace(x, ':[0-5]\d:[0-5]\d(\.\d+)?', ':00:00') END"""
_IMPLIED = {str: "VARCHAR", float: "DOUBLE", int: "BIGINT", bool: "BOOLEAN"}
_IMPLIED |= {dt.datetime: "TIMESTAMP", dt.date: "DATE", dt.time: "TIME"}
_KEYS = dict.fromkeys(NUMBERS, "decimal") | dict.fromkeys(MOMENTS, "date_format")
_NO_WORD = re.compile(rf"{MISSING}|[^@]*\d[^@]*|[-+−]?inf(inity)?|true|false|t|f|yes|no")


class Column:
    def __init__(self, table: Table, place: int, name: str, head: list[Any], pinned: str | None):
        self.table, self.place, self.name, self.csv = table, place, name, table.csv.of(name)
        self.sample = {(row[place] or "").strip() for row in head} - {""}
        self.tags = Counter[frozenset[str]]()  # how many distinct cells have each set of tags
        self.layouts = [self.csv.date_format] if self.csv.date_format else [*_DATES, "%Y%m%d"]
        self.is_id = fold(name) in map(fold, table.own_ids)
        said = table.declared(name)
        bounds = (bound for bound in (said.min, said.max) if bound is not None)
        types: set[type] = {dt.date if isinstance(bound, dt.date) else int for bound in bounds}
        types |= {type(value) for value in said.values or ()}
        self.implied = next((name for type_, name in _IMPLIED.items() if type_ in types), None)
        # The type that the policy gives it whatever its cells are.
        is_open = self.is_id or self.implied in ("BIGINT", "DATE")
        self.declared = pinned or (None if is_open else self.implied)
        # One word makes a column text, whatever else it holds, which saves reading it all.
        has_word = not all(map(_NO_WORD.fullmatch, self.sample - set(self.csv.missing or ())))
        self.type = self.declared or ("VARCHAR" if has_word and not self.implied else "")

    def count(self, *tags: str) -> int:
        """The number of distinct cells that have any of the tags."""
        return sum(count for found, count in self.tags.items() if not found.isdisjoint(tags))

    def all(self, *tags: str) -> bool:
        return 0 < self.count(*tags) == self.tags.total()

    def open_key(self) -> str | None:
        """The key of `csv` that its type needs, if that is left to guess."""
        is_free = self.type == "VARCHAR" and not self.table.declared(self.name).values
        key = _KEYS.get(kind(self.type), "missing" if is_free else None)
        return key if key and getattr(self.csv, key) is None else None

    def reading(self, found: CsvFormat) -> Reading:
        """From the format alone, so that a policy which has it reads the same."""
        csv, listed = found.of(self.name), self.table.declared(self.name).values or ()
        missing = MISSING_TEXT if csv.missing is None else csv.missing
        markers = tuple(marker for marker in missing if marker not in listed)
        mark = max(".,", key=self.count) if self.type == "VARCHAR" else csv.decimal or "."
        return Reading(self.place, self.type, markers, mark, csv.date_format or ISO_DATE)

    def ambiguous(self, problem: str, key: str, options: Iterable[str]) -> AmbiguityError:
        choices = [Setting(key, option, self.name) for option in options]
        lines = " or ".join(f"csv = {{ {Setting(key, c.value)} }}" for c in choices[:3])
        fix = f"Write {lines}; for this column alone, csv = {{ {choices[0]} }} or the like. "
        fix += 'If it is text, give it type = "VARCHAR".'
        return AmbiguityError(self.table.place, problem, choices, fix)

    def require(self, key: str, *tags: str) -> None:
        if self.tags.total() - self.count(*tags) > max(10, self.count(*tags)):
            fix = f"Correct them, set `{key}` under `csv`, or give the column another `type`."
            problem = f"most cells of `{self.name}` are not {self.type}"
            raise self.table.place.at("csv").error(problem, fix)


def guess_cells(
    cursor: Connection, columns: Sequence[Column], cells: str, delimiter: str, *, pinned: bool
) -> list[Setting]:
    """Set each column's type, and return the settings that the policy leaves out.

    If `pinned`, a column of which nothing is left open is not looked at, so it cannot be refused.
    """
    settled = [c.type == "VARCHAR" or (pinned and c.declared and not c.open_key()) for c in columns]
    _survey(cursor, cells, {i: c for i, c in enumerate(columns) if not settled[i]})
    # Where a column alone does not show the decimal mark, the others may.
    marks = {m for c in columns for m, other in (".,", ",.") if c.all(m) and not c.all(other)}
    shown: dict[str, dict[str, str | tuple[str, ...] | None]] = {}
    for c in columns:
        c.type = c.type or _type(c, marks, delimiter)
        spelling = _spelling(c, marks, delimiter)
        if key := c.open_key():
            shown.setdefault(key, {})[c.name] = spelling
    settings = []
    for key, found in shown.items():  # the commonest for the table, and its own for each other
        counts = Counter(value for value in found.values() if value and key != "missing")
        common = max(counts, key=counts.__getitem__, default=_USUAL[key])
        own = (Setting(key, value, name) for name, value in found.items() if value)
        settings += [Setting(key, common), *(each for each in own if each.value != common)]
    return settings


def _survey(cursor: Connection, cells: str, columns: dict[int, Column]) -> None:
    """Tag each distinct cell with the ways in which it can be read."""
    tests = {tag: fits(pattern) for tag, pattern in _TAGS.items()}
    tests["huge"] = "TRY_CAST(x AS BIGINT) IS NULL AND TRY_CAST(x AS HUGEINT) <> 0"
    tests["iso"] = f"{values.iso('TIMESTAMP')} IS NOT NULL"
    for layout in {*_SHORT, *(layout for c in columns.values() for layout in c.layouts)}:
        tests[layout] = f"{values.strptime(layout)} IS NOT NULL"
    tags = ", ".join(f"if({test}, {values.constant(tag)}, NULL)" for tag, test in tests.items())
    for markers in {c.csv.missing or () for c in columns.values()}:
        places = [i for i, c in columns.items() if (c.csv.missing or ()) == markers]
        query = f"""SELECT i, CASE WHEN NOT {fits(MISSING)} THEN concat_ws('|', {tags}) END, sum(n)
            FROM (SELECT i, {_LIKE} AS x, count(*) AS n FROM (SELECT DISTINCT i, x
            FROM {values.stacked(places, markers, cells)}) GROUP BY 1, 2) GROUP BY 1, 2"""
        for place, found, count in (row for row in fetch(cursor, query) if row[1] is not None):
            columns[place].tags[frozenset(found.split("|"))] += count


def _type(c: Column, marks: set[str], delimiter: str) -> str:
    integer, implied = "HUGEINT" if c.count("huge") else "BIGINT", c.implied
    if c.is_id:
        return integer if c.all("id") or (implied == "BIGINT" and not c.tags) else "VARCHAR"
    are_numbers = any(map(c.all, c.csv.decimal or ".,")) and not c.count("code")
    if implied == "BIGINT" or (are_numbers and not implied):
        mark = _decimal_mark(c, marks, delimiter, is_number=bool(implied))
        whole = ("integer" in tags and f"has {mark}" not in tags for tags in c.tags if mark in tags)
        return integer if all(whole) else "DOUBLE"
    layouts = c.layouts if c.csv.date_format else _DATES
    if implied or any(c.all("iso", layout) for layout in layouts):
        timed = c.count("clock") or (c.count(layouts[0]) and re.search("%[HI]", layouts[0]))
        return "TIMESTAMP WITH TIME ZONE" if c.count("zone") else "TIMESTAMP" if timed else "DATE"
    if c.all("boolean") and not (c.tags.total() == 1 and "F" in c.sample):  # or female
        return "BOOLEAN"
    return "DATE" if c.all("short year") else "TIME" if c.all("time") else "VARCHAR"


def _spelling(c: Column, marks: set[str], delimiter: str) -> str | tuple[str, ...] | None:
    """The decimal mark, date format or markers that its cells show, if they show any."""
    if kind(c.type) in NUMBERS:
        c.require("decimal", mark := _decimal_mark(c, marks, delimiter, is_number=True))
        return mark if any(t & {".", ","} and t & {"has .", "has ,"} for t in c.tags) else None
    if kind(c.type) in MOMENTS:
        return _date_format(c)
    words = c.sample - set(MISSING_TEXT)  # among codes such as DE, NA is Namibia
    are_codes = 2 * sum(bool(re.fullmatch("[A-Z]{2,5}", word)) for word in words) > len(words)
    return tuple(marker for marker in MISSING_TEXT if marker != "NA") if are_codes else None


def _decimal_mark(c: Column, marks: set[str], delimiter: str, *, is_number: bool) -> str:
    points, commas = c.count("."), c.count(",")
    is_no_list = is_number or delimiter != ","  # as "1,2" may be
    if c.csv.decimal or (commas > points and is_no_list):
        return c.csv.decimal or ","
    if points > commas or not any("," in t and t & {"has .", "has ,"} for t in c.tags):
        return "."
    has_doubt = c.count("has ,") or delimiter == ";" or marks
    if points == commas and (len(marks) == 1 or not has_doubt):
        return min(marks, default=".")
    raise c.ambiguous(f"the decimal mark in `{c.name}` may be a point or a comma", "decimal", ".,")


def _date_format(c: Column) -> str | None:
    best, *others = sorted(c.layouts, key=c.count, reverse=True)
    for other in others:
        shared = c.count(best) + c.count(other) - c.count(best, other)
        if shared and (shared == c.count(best) or shared < c.count(other)):
            problem = f"the dates in `{c.name}` may be {best} or {other}"
            raise c.ambiguous(problem, "date_format", (best, other))
    if c.count("short year") and not c.count("iso", best):
        problem = f"the dates in `{c.name}` have years of two digits, or another format"
        most = max(map(c.count, _SHORT))
        raise c.ambiguous(problem, "date_format", (x for x in _SHORT if c.count(x) == most))
    c.require("date_format", "iso", best)
    return best if c.count(best) else None
