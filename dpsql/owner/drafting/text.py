"""Write a draft as commented TOML. It is given names, types and settings, and never a cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dpsql.owner import toml
from dpsql.policy.csv import Setting
from dpsql.policy.model import ForeignKey, Nobody, OneRowPerPerson, PrivacyUnit, Unit
from dpsql.sql.types import MOMENTS, NUMBERS, Kind, kind

_HEAD = """\
# Drafted by `dpsql init`. Read it through, and then run `dpsql check`.
#
# All of this file is public. Fill in a ... only from what you would know without the data, such as
# a form's options or a legal limit. What stays undeclared is learned by each query, for part of
# its cost. For dates that can lie ahead, such as a due date, write a date in place of "today".

[budget]         # for the life of the data
epsilon = 5.0    # a starting point; the smaller, the better each person is hidden
delta = 1e-6     # keep it far below one over the number of people

[query]          # what a query spends unless it says otherwise
epsilon = 0.5"""
_UNDECIDED = """\
Left out, as nothing ties it to a person. To use it, uncomment it with one of these:
  public = true              its rows are about nobody; analysts may read all that is not hidden
  one_row_per_person = true  each row is a different person
  unit = "COLUMN"            a column names the person"""


@dataclass(frozen=True)
class DraftColumn:
    name: str
    type: str
    is_pinned: bool
    is_id: bool
    hidden: str | None  # why


@dataclass(frozen=True)
class DraftTable:
    name: str
    source: str
    privacy_unit: PrivacyUnit | None
    reason: str
    settings: Sequence[Setting]
    columns: Sequence[DraftColumn]
    doubts: Sequence[str]


def as_toml(tables: Sequence[DraftTable], url: str | None) -> str:
    parts = [_HEAD, *([f"[engine]\nurl = {toml.value(url)}"] if url else [])]
    for table in sorted(tables, key=lambda table: table.privacy_unit is None):
        lines = list(_table(table))
        if table.privacy_unit is None:
            lines = [f"# {line}".rstrip() for line in (*_UNDECIDED.split("\n"), "", *lines)]
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def unit_line(unit: PrivacyUnit) -> str:
    match unit:
        case Unit(name):
            return f"unit = {toml.value(name)}"
        case ForeignKey(via, table, key):
            lists = {"via": via, "references": [f"{table}.{name}" for name in key]}
            entries = {entry: each if len(via) > 1 else each[0] for entry, each in lists.items()}
            return f"unit = {toml.value(entries)}"
        case OneRowPerPerson():
            return "one_row_per_person = true"
        case Nobody():
            return "public = true"


def _table(table: DraftTable) -> Iterator[str]:
    yield f"[{toml.key('tables', table.name)}]"
    yield f"source = {toml.value(table.source)}"
    if table.privacy_unit:
        yield f"{unit_line(table.privacy_unit)}  # {table.reason}"
    if isinstance(table.privacy_unit, Unit | ForeignKey):
        yield "# max_rows = ...  # rows a person; 1 if the table lists each person once"
    yield from (f"# {doubt}" for doubt in table.doubts)
    if table.settings:
        yield from ("", f"[{toml.key('tables', table.name, 'csv')}]")
        yield from map(toml.setting, table.settings)
    is_private = not isinstance(table.privacy_unit, Nobody)
    if lines := [line for c in table.columns if (line := _column(c, is_private))]:
        yield from ("", f"[{toml.key('tables', table.name, 'columns')}]", *lines)


def _column(column: DraftColumn, is_private: bool) -> str | None:
    entries: Mapping[str, object] = {
        **({"type": column.type} if column.is_pinned else {}),
        **({"hidden": True} if column.hidden else {}),
    }
    name, blank = toml.key(column.name), _blank(column) if is_private else None
    if not entries:
        return blank and f"# {name} = {{ {blank} }}"
    comment = column.hidden or (blank and f"may add: {blank}")
    return f"{name} = {toml.value(entries)}" + (f"  # {comment}" if comment else "")


def _blank(column: DraftColumn) -> str | None:
    """What could be declared, going by the type alone."""
    if column.is_id:
        return None
    if kind(column.type) in MOMENTS:
        return 'min = ..., max = "today"'
    if kind(column.type) in NUMBERS:
        return "min = ..., max = ..."
    return "values = [...]" if kind(column.type) in (Kind.TEXT, Kind.ENUM) else None
