"""Tag every distinct cell of a table with the ways it can be read, in one pass."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.engines.embedded import Connection
from dpsql.engines.files.values import (
    MISSING,
    NUMBER,
    SPACES,
    iso,
    matches,
    present,
    shape,
    strptime,
)
from dpsql.policy.csv import CsvFormat
from dpsql.policy.model import Declared, ForeignKey, Table, Unit
from dpsql.sql.trees import Expr, call, column, literal, template, to_sql
from dpsql.sql.types import MOMENTS, NUMBERS, fold, kind

Tags = Counter[frozenset[str]]  # how many distinct cells of a column have each set of tags

DATES = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(mark.join(("%d", "%b", "%Y")) for mark in (" ", "-", "/", "")),
    *("%Y.%m.%d", "%b %d, %Y", "%b %d %Y", "%b-%d-%Y", "%a, %d %b %Y", "%a, %b %d, %Y"),
)
PATTERNS = {
    **NUMBER,
    "boolean": "(?i)true|false|t|f|yes|no",
    "integer": rf"[-+−]?(\d{{1,38}}|\d+([.,{SPACES}]\d{{3}})+)",
    "id": r"(0|-?[1-9]\d{0,37})(\.0)?",
    "code": r"(\+|0\d).*|\d{39,}",  # a zip code, phone number or id, which a number would change
    "has .": r".*\..*",
    "has ,": ".*,.*",
    "time": r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?",
    "clock": r".*\d:\d.*",
    "zone": r".*:\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)",
    "short year": r"(\d\d?/\d\d?/|\d\d[-.]\d\d[-.]|\d\d?-[A-Z][a-z][a-z]-)\d\d( .*)?",
}
_SURVEY = """
    SELECT place, tags, count(*) FROM (
        SELECT place, CASE WHEN regexp_full_match(cell, '-?[1-9][0-9]{0,17}') AND NOT $compact_date
                           THEN $integer
                           WHEN NOT regexp_full_match(cell, $missing) THEN $tags END AS tags
        FROM (SELECT DISTINCT place, trim(cell) AS cell
              FROM (SELECT unnest($places) AS place, unnest($cells) AS cell FROM (SELECT 1))))
    GROUP BY place, tags
"""
_WITHOUT_MARK = """
    CASE WHEN $is_number AND contains($cell, '.') AND NOT ends_with($cell, '.0')
         THEN '1' || translate($cell, '.-+eE', '') || 'e-1' ELSE $cell END
"""


@dataclass(frozen=True)
class Column:
    table: Table
    name: str
    text: Expr
    is_number: Expr | None  # whether the file stores the cell as a number
    sample: Sequence[str]  # its first cells
    pinned: str | None  # its type
    tags: Tags = field(default_factory=Tags)

    @property
    def csv(self) -> CsvFormat:
        return self.table.csv.of(self.name)

    @property
    def is_id(self) -> bool:
        match self.table.whose:
            case Unit(name) | ForeignKey((name,)):
                return fold(name) == fold(self.name)
        return False

    @property
    def declared_type(self) -> str | None:
        """The type that the policy gives it whatever its cells are."""
        implied = implied_type(self.table.declared(self.name))
        return self.pinned or (None if self.is_id or implied in ("BIGINT", "DATE") else implied)

    def open_key(self, type_: str) -> str | None:
        """The key of `csv` that is left to guess, if it is of this type."""
        if kind(type_) in NUMBERS | MOMENTS:
            key = "decimal" if kind(type_) in NUMBERS else "date_format"
        elif type_ == "VARCHAR" and not self.table.declared(self.name).values:
            key = "missing"
        else:
            return None
        return key if getattr(self.csv, key) is None else None

    def count(self, *tags: str) -> int:
        """The number of distinct cells that have any of the tags."""
        return sum(count for found, count in self.tags.items() if not found.isdisjoint(tags))

    def all(self, *tags: str) -> bool:
        return 0 < self.count(*tags) == self.tags.total()


def survey(cursor: Connection, texts: Expr, columns: Sequence[Column]) -> dict[str, Tags]:
    if not columns:
        return {}
    cell = column("cell")
    layouts = dict.fromkeys(layout for c in columns for layout in date_layouts(c))
    tests = {tag: matches(cell, pattern) for tag, pattern in PATTERNS.items()}
    huge = "length($c) > 18 AND TRY_CAST($c AS BIGINT) IS NULL AND TRY_CAST($c AS HUGEINT) <> 0"
    tests["huge"] = template(huge, c=cell)
    tests["iso"] = template("$moment IS NOT NULL", moment=iso(cell, "TIMESTAMP"))
    for layout in layouts:
        tests[layout] = template("$moment IS NOT NULL", moment=strptime(cell, layout))
    tags = (exp.case().when(test, literal(str(i))) for i, test in enumerate(tests.values()))
    names = list(tests)
    query = template(
        _SURVEY,
        missing=MISSING,
        compact_date=matches(cell, "|".join(shape(x) for x in layouts if _is_compact(x))),
        integer=" ".join(str(names.index(tag)) for tag in (".", ",", "integer", "id")),
        tags=call("concat_ws", literal(" "), *tags),
        places=_list(map(literal, range(len(columns)))),
        cells=_list(map(_surveyed, columns)),
    )
    list(query.find_all(exp.Subquery))[-1].replace(texts.copy())
    found = {c.name: Tags() for c in columns}
    for place, text, count in cursor.execute(to_sql(query)).fetchall():
        if text is not None:  # as a WHERE, DuckDB would work it out for every cell
            found[columns[place].name][frozenset(names[int(i)] for i in text.split())] += count
    return found


def _surveyed(c: Column) -> Expr:
    """A fraction that is stored as a number fits either decimal mark, and shows neither."""
    text = present(c.text, c.csv.missing or ())
    if c.is_number is None:
        return text
    return template(_WITHOUT_MARK, is_number=c.is_number, cell=text)


def implied_type(declared: Declared) -> str | None:
    """The narrowest type that has the declared values and bounds."""
    bounds = (bound for bound in (declared.min, declared.max) if bound is not None)
    types = {type(value) for value in declared.values or ()}
    types |= {dt.date if isinstance(bound, dt.date) else int for bound in bounds}
    names = {str: "VARCHAR", float: "DOUBLE", int: "BIGINT", bool: "BOOLEAN"}
    names |= {dt.datetime: "TIMESTAMP", dt.date: "DATE", dt.time: "TIME"}
    return next((name for type_, name in names.items() if type_ in types), None)


def date_layouts(c: Column) -> Sequence[str]:
    """The last of the usual ones is for columns that the policy says are dates."""
    return [layout] if (layout := c.csv.date_format) else [*DATES, "%Y%m%d"]


def _is_compact(layout: str) -> bool:
    return re.sub("%[YymdHMSf]", "", layout).strip("0123456789-") == ""


def _list(items: Iterable[Expr]) -> Expr:
    return call("list_value", *items)
