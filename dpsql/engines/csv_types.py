"""Give each column of a CSV its type, and the expression that reads a cell as that type or NULL.

One pass tags every distinct cell with the ways it can be read. A column is then read in the way
that fits all its cells or, where the policy says what kind it is, the most of them.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dpsql.engines.embedded import Connection
from dpsql.policy.model import Declared, ForeignKey, Table, Unit
from dpsql.sql.trees import Expr, call, column, literal, template, to_sql, try_cast
from dpsql.sql.types import MOMENTS, NUMBERS, Kind, fold, kind

Tags = Counter[frozenset[str]]  # how many distinct cells of a column have each set of tags

_MISSING = r"(?i) *(n/?a|#n/a|#[a-z/0]+[!?]|<na>|n\.a\.|nan|nat|null|none|\\N|[?.–—]|--?)? *"
_SPACES = " '’\u00a0\u202f"  # between thousands
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ISO = rf"\d{{4}}(-\d\d?-|/\d\d?/)\d\d?([ T]{_TIME} ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DATES = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_FIELDS = {"%Y": r"\d{4}", "%f": r"\d+", **{f"%{code}": "[A-Za-z]+" for code in "aAbBp"}}


def _number(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d?\d?([{thousands}{_SPACES}]\d{{3}})+)"
    return rf"(?i)[-+−]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_PATTERNS = {
    **_NUMBER,
    "boolean": "(?i)true|false|t|f|yes|no",
    "integer": rf"[-+−]?(\d{{1,38}}|\d+([.,{_SPACES}]\d{{3}})+)",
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
                           THEN '.|,|integer|id'
                           WHEN NOT regexp_full_match(cell, $missing) THEN $tags END AS tags
        FROM (SELECT DISTINCT place, trim(cell) AS cell
              FROM (SELECT unnest($places) AS place, unnest($cells) AS cell FROM (SELECT 1))))
    GROUP BY place, tags
"""


@dataclass(frozen=True)
class _Column:
    table: Table
    name: str
    text: Expr
    tags: Tags

    def count(self, *tags: str) -> int:
        """The number of distinct cells that have any of the tags."""
        return sum(count for found, count in self.tags.items() if not found.isdisjoint(tags))

    def all(self, *tags: str) -> bool:
        return 0 < self.count(*tags) == self.tags.total()


def readers(
    cursor: Connection,
    table: Table,
    texts: Expr,
    sample: dict[str, list[str]],
    pinned: dict[str, str],
    delimiter: str,
) -> dict[str, Expr]:
    """An expression for each column. `texts` has all cells, as c0, c1...; `sample` has a few."""
    said = [
        pinned.get(fold(name)) or _implied(table.declared(name)) or _evident(cells)
        for name, cells in sample.items()
    ]
    found = _survey(cursor, table, texts, [i for i, t in enumerate(said) if t != "VARCHAR"])
    columns = [
        _Column(table, name, column(f"c{index}"), found.get(index, Tags()))
        for index, name in enumerate(sample)
    ]
    # Where a column alone does not show the decimal mark, the others may.
    marks = {m for c in columns for m, other in (".,", ",.") if c.all(m) and not c.all(other)}
    values = {}
    for c, type_ in zip(columns, said, strict=True):
        chosen = pinned.get(fold(c.name)) or _guess(c, type_, marks, delimiter)
        values[c.name] = _read(c, chosen, marks, delimiter)
    return values


def _implied(declared: Declared) -> str | None:
    """The narrowest type that has the declared values and bounds."""
    bounds = (bound for bound in (declared.min, declared.max) if bound is not None)
    types = {type(value) for value in declared.values or ()}
    types |= {dt.date if isinstance(bound, dt.date) else int for bound in bounds}
    names = {str: "VARCHAR", float: "DOUBLE", int: "BIGINT", bool: "BOOLEAN"}
    names |= {dt.datetime: "TIMESTAMP", dt.date: "DATE", dt.time: "TIME"}
    return next((name for type_, name in names.items() if type_ in types), None)


def _evident(cells: list[str]) -> str | None:
    """One word makes a column text, whatever else it holds, which saves reading it all."""
    no_word = (r"(?s).*\d.*", _MISSING, _NUMBER["."], _PATTERNS["boolean"])
    is_text = any(not any(re.fullmatch(p, cell) for p in no_word) for cell in set(cells))
    return "VARCHAR" if is_text else None


def _survey(cursor: Connection, table: Table, texts: Expr, places: list[int]) -> dict[int, Tags]:
    cell = column("cell")
    tests = {tag: _matches(cell, pattern) for tag, pattern in _PATTERNS.items()}
    huge = "length($c) > 18 AND TRY_CAST($c AS BIGINT) IS NULL AND TRY_CAST($c AS HUGEINT) <> 0"
    tests["huge"] = template(huge, c=cell)
    tests["iso"] = template("$moment IS NOT NULL", moment=_iso(cell, "TIMESTAMP"))
    for index, layout in enumerate(_layouts(table)):
        tests[f"date {index}"] = template("$moment IS NOT NULL", moment=_strptime(cell, layout))
    tags = (exp.case().when(test, literal(tag)) for tag, test in tests.items())
    query = template(
        _SURVEY,
        missing=_MISSING,
        compact_date=_matches(cell, _shape(_layouts(table)[-1])),
        tags=call("concat_ws", literal("|"), *tags),
        places=_list(map(literal, places)),
        cells=_list(column(f"c{place}") for place in places),
    )
    list(query.find_all(exp.Subquery))[-1].replace(texts.copy())
    found = {place: Tags() for place in places}
    for place, text, count in cursor.execute(to_sql(query)).fetchall() if places else ():
        if text is not None:  # as a WHERE, DuckDB would work it out for every cell
            found[place][frozenset(text.split("|"))] += count
    return found


def _guess(c: _Column, implied: str | None, marks: set[str], delimiter: str) -> str:
    integer = "HUGEINT" if c.count("huge") else "BIGINT"
    match c.table.whose:
        case Unit(name) | ForeignKey(name) if fold(name) == fold(c.name):
            return integer if c.all("id") or (implied == "BIGINT" and not c.tags) else "VARCHAR"
    numbers = any(map(c.all, c.table.csv.decimal or ".,")) and not c.count("code")
    if implied == "BIGINT" or (numbers and not implied):
        mark = _decimal_mark(c, marks, delimiter, is_number=bool(implied))
        whole = ("integer" in tags and f"has {mark}" not in tags for tags in c.tags if mark in tags)
        return integer if all(whole) else "DOUBLE"
    layouts = [f"date {i}" for i in range(len(_DATES) if not c.table.csv.date_format else 1)]
    if implied == "DATE" or (not implied and any(c.all("iso", layout) for layout in layouts)):
        timed = c.count("clock") or (c.count("date 0") and _has_clock(_layouts(c.table)[0]))
        return "TIMESTAMP WITH TIME ZONE" if c.count("zone") else "TIMESTAMP" if timed else "DATE"
    if not implied and c.all("short year"):
        return "DATE"  # to be refused, for want of a format
    return implied or ("BOOLEAN" if c.all("boolean") else "TIME" if c.all("time") else "VARCHAR")


def _read(c: _Column, type_: str, marks: set[str], delimiter: str) -> Expr:
    if type_ == "VARCHAR":
        return c.text
    c = replace(c, text=call("trim", c.text))  # inside quotes too
    if kind(type_) in NUMBERS:
        mark = _decimal_mark(c, marks, delimiter, is_number=True)
        _check_fit(c, type_, c.count(mark), "decimal")
        return _numeric(c.text, type_, mark)
    if kind(type_) in MOMENTS:
        return _moment(c, type_)
    return exp.Try(this=try_cast(c.text, type_))


def _decimal_mark(c: _Column, marks: set[str], delimiter: str, *, is_number: bool) -> str:
    if c.table.csv.decimal:
        return c.table.csv.decimal
    points, commas = c.count("."), c.count(",")
    if commas > points and (is_number or delimiter != ","):  # or else "1,2" may be a list
        return ","
    if points > commas or not any("," in t and t & {"has .", "has ,"} for t in c.tags):
        return "."
    if points == commas and len(marks) == 1:
        return min(marks)
    if not c.count("has ,") and points == commas and delimiter != ";" and "," not in marks:
        return "."
    fix = 'Write csv = { decimal = "." } or { decimal = "," }, or give the column type = "VARCHAR".'
    problem = f"the decimal mark in `{c.name}` may be a point or a comma"
    raise c.table.place.at("csv", "decimal").error(problem, fix)


def _numeric(text: Expr, type_: str, mark: str) -> Expr:
    """The first branch is only a quick way for what most cells are."""
    is_integer = kind(type_) is Kind.INTEGER
    quick = r"-?\d+" if is_integer or mark == "," else r"-?\d+(\.\d+)?"
    dropped = ("," if mark == "." else ".") + _SPACES
    plain = call("translate", text, literal(f"−{mark}{dropped}"), literal("-."))
    if is_integer:  # DuckDB would round
        whole = r"""CASE WHEN regexp_full_match($x, '[^.eE]*(\.0*)?')
            OR (contains(lower($x), 'e') AND TRY_CAST($x AS DOUBLE) % 1 = 0) THEN $x END"""
        plain = template(whole, x=plain)
    either = "CASE WHEN $quick THEN $cell WHEN $number THEN $plain END"
    tests = {"quick": _matches(text, quick), "number": _matches(text, _NUMBER[mark])}
    return try_cast(template(either, cell=text, plain=plain, **tests), type_)


def _moment(c: _Column, type_: str) -> Expr:
    layouts = {f"date {index}": layout for index, layout in enumerate(_layouts(c.table))}
    best, *others = sorted(layouts, key=c.count, reverse=True)
    fix = 'Write csv = { date_format = "%d/%m/%Y" } or the like, or give it type = "VARCHAR".'
    place = c.table.place.at("csv", "date_format")
    for other in others:
        shared = c.count(best) + c.count(other) - c.count(best, other)
        if shared and (shared == c.count(best) or shared < c.count(other)):
            problem = f"the dates in `{c.name}` may be {layouts[best]} or {layouts[other]}"
            raise place.error(problem, fix)
    if c.count("short year") and not c.count("iso", best):
        problem = f"the dates in `{c.name}` have years of two digits, or another format"
        raise place.error(problem, fix.replace("%Y", "%y"))
    _check_fit(c, type_, c.count("iso", best), "date_format")
    if not (c.count(best) or c.table.csv.date_format):
        return _iso(c.text, type_)
    return call("coalesce", try_cast(_strptime(c.text, layouts[best]), type_), _iso(c.text, type_))


def _check_fit(c: _Column, type_: str, fitting: int, key: str) -> None:
    if c.tags.total() - fitting > max(10, fitting):
        fix = f"Correct them, set `{key}` under `csv`, or give the column another `type`."
        raise c.table.place.at("csv").error(f"most cells of `{c.name}` are not {type_}", fix)


def _layouts(table: Table) -> Sequence[str]:
    """The last of the usual ones is for columns that the policy says are dates."""
    return [table.csv.date_format] if table.csv.date_format else [*_DATES, "%Y%m%d"]


def _iso(text: Expr, type_: str) -> Expr:
    guarded = "CASE WHEN $iso THEN TRY($moment) END"
    return template(guarded, iso=_matches(text, _ISO), moment=try_cast(text, type_))


def _strptime(text: Expr, layout: str) -> Expr:
    """Alone, DuckDB is slow to fail, takes 24 as the year 24, and `epoch` as a date."""
    clocks = [""] if _has_clock(layout) else _CLOCKS
    moment = call("try_strptime", text, _list(literal(layout + clock) for clock in clocks))
    return exp.case().when(_matches(text, _shape(layout)), exp.Try(this=moment))


def _shape(layout: str) -> str:
    parts = re.findall("%?.", layout)
    digits = r"\d\d" if re.search("%[Yymd]%[Yymd]", layout) else r"\d\d?"
    fields = (_FIELDS.get(p, digits) if p[0] == "%" else f"\\x{{{ord(p):x}}}" for p in parts)
    return "".join(fields) + "( .*)?"


def _has_clock(layout: str) -> bool:
    return "%H" in layout or "%I" in layout


def _matches(text: Expr, pattern: str) -> Expr:
    return call("regexp_full_match", text, literal(pattern))


def _list(items: Iterable[Expr]) -> Expr:
    return call("list_value", *items)
