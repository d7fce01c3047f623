"""Find signs that a table with `one_row_per_person` has several rows for one person.

Ages, postcodes and towns repeat in a sound table too. So a column that repeats counts only if it
stands for a person: by its name, by the look of its cells, or because it settles unrelated columns,
as a customer's number settles both their age and their town.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import duckdb
from sqlglot import exp

from dpsql.owner import toml
from dpsql.owner.checking.asker import Asker
from dpsql.owner.checking.finding import Finding, Topic, counted, such_as
from dpsql.owner.looks import EMAILS, OFFICIAL, PHONES, are_codes, look_of
from dpsql.owner.words import Meaning, meanings, words
from dpsql.policy.schema import ID_KINDS, Column, TableSchema
from dpsql.sql.keys import can_be_key
from dpsql.sql.trees import aliased, cast, column, named, select, template
from dpsql.sql.types import Kind, fold, kind
from dpsql.sql.views import source_table

_ENOUGH = 20  # values, below which a column is a category unless it is called a person's id
_OFTEN = 0.25  # of the values. Fewer repeat where a family shares an address, or by a slip.
_NEARLY_ALL = 0.9
_UNRELATED = 1.5  # times as many combinations as the richer of two columns has values
_MOST_COMPARED = 30  # columns
_VARIES = "min($x) <> max($x) OR (count($x) > 0 AND count($x) < count(*))"
_SPREAD = ("count(*)", "count(*) FILTER (WHERE n > 1)", "max(n)")


@dataclass(frozen=True)
class _Spread:
    """How the values of one column lie over the rows."""

    column: Column
    meaning: Meaning
    values: int
    repeated: int  # values that are on several rows
    most: int  # rows with one value
    examples: Sequence[str]

    @property
    def is_often(self) -> bool:
        return self.repeated >= _OFTEN * self.values

    @property
    def is_own_id(self) -> bool:
        """Named as the id of a person, or of whatever the table lists."""
        if self.meaning.is_id:
            return self.meaning.is_person or words(self.column.name) in (["id"], ["uuid"])
        return self.meaning.is_bare_person and self.values >= _ENOUGH

    @property
    def is_personal(self) -> bool:
        looks = {look_of([cell]) for cell in self.examples}  # one may be a placeholder
        by_look = not looks.isdisjoint({EMAILS, OFFICIAL, PHONES})
        return by_look or (self.meaning.is_personal and self.values >= _ENOUGH)

    @property
    def is_some_id(self) -> bool:
        is_code = kind(self.column.type) is not Kind.INTEGER and are_codes(self.examples)
        return (self.meaning.is_id or is_code) and not self.meaning.is_thing


def check_repeats(
    asker: Asker, entry: TableSchema, rows: int, units: Collection[str]
) -> Iterator[Finding]:
    """`units` are the folded names of the columns that name the person in other tables."""
    meant = meanings(entry.table.name, [found.name for found in entry.stored.values()])
    spreads = []
    for found in (c for c in entry.stored.values() if _may_name_people(c, meant[c.name])):
        try:
            spreads.append(_spread(asker, entry, found, meant[found.name]))
        except duckdb.Error:  # a column may be hidden because it cannot be read
            if not found.declared.hidden:
                raise
    # Where each row has a patient of its own, a `doctor_id` that repeats is someone else's.
    distinct = (s for s in spreads if not s.repeated and s.values >= _NEARLY_ALL * rows)
    is_settled = any(s.is_personal or (s.is_own_id and s.meaning.is_person) for s in distinct)
    for spread in (spread for spread in spreads if spread.repeated):
        if fold(spread.column.name) in units:
            yield _finding(entry, spread, "It names the person in another table", is_sure=True)
        elif is_settled:
            continue
        elif spread.is_own_id:
            yield _finding(entry, spread, "Its name suggests a person's id", is_sure=True)
        elif spread.is_personal:
            why = "Such values are each one person's"
            yield _finding(entry, spread, why, is_sure=spread.is_often)
        elif spread.is_often and (settled := _settled_by(asker, entry, spread)):
            why = (
                f"Rows that share one also agree in {' and '.join(settled)}, as one person's would"
            )
            yield _finding(entry, spread, why, is_sure=spread.is_some_id)


def _may_name_people(found: Column, meaning: Meaning) -> bool:
    if found.declared.shared or found.declared.values or kind(found.type) not in ID_KINDS:
        return False
    return meaning.is_id or kind(found.type) not in (Kind.FLOAT, Kind.DECIMAL)


def _spread(asker: Asker, entry: TableSchema, found: Column, meaning: Meaning) -> _Spread:
    each = _filled(entry, found.name).select(
        named(column(found.name), "id"), template("count(*) AS n")
    )
    each = each.group_by(column(found.name))
    first, last = (
        asker.text(template(f"coalesce({end}(id) FILTER (WHERE n > 1), {end}(id))"), found.type)
        for end in ("min", "max")
    )
    query = select([*map(template, _SPREAD), first, last], aliased(each, "each_value"))
    [(values, repeated, most, *examples)] = asker.rows(query)
    return _Spread(found, meaning, values, repeated, most or 0, list(filter(None, examples)))


def _settled_by(asker: Asker, entry: TableSchema, spread: _Spread) -> Sequence[str]:
    """Two unrelated columns that have one value for each of its values, if there are any.

    A postcode settles the town and the state too, but the town alone settles both.
    """
    others = [c for c in entry.visible.values() if c is not spread.column and can_be_key(c.type)]
    if spread.values < _ENOUGH or len(others := others[:_MOST_COMPARED]) < 2:
        return []
    rows, key = _filled(entry, spread.column.name), column(spread.column.name)

    def distinct(*names: str) -> int:
        values = aliased(rows.select(*map(column, names)).distinct(), "found")
        return int(asker.rows(select([template("count(*)")], values))[0][0])

    cells = (
        cast(column(c.name), "INTEGER") if c.type == "BOOLEAN" else column(c.name) for c in others
    )
    varies = (named(template(_VARIES, x=cell), f"c{i}") for i, cell in enumerate(cells))
    each = aliased(rows.select(*varies).group_by(key), "each_value")
    tests = (template("count(*) FILTER (WHERE $x)", x=column(f"c{i}")) for i in range(len(others)))
    [found] = asker.rows(select(tests, each))
    sizes = {
        c.name: distinct(c.name) for c, varied in zip(others, found, strict=True) if not varied
    }
    coarsest = sorted((name for name in sizes if sizes[name] > 1), key=sizes.__getitem__)[:4]
    pairs = combinations(coarsest, 2)
    return next((pair for pair in pairs if distinct(*pair) >= _UNRELATED * sizes[pair[1]]), ())


def _filled(entry: TableSchema, name: str) -> exp.Select:
    """Selects nothing yet, from the rows that have a value in the column."""
    known = template("NOT $cell IS NULL", cell=column(name))
    return select([], source_table(entry.table.name)).where(known)


def _finding(entry: TableSchema, spread: _Spread, why: str, *, is_sure: bool) -> Finding:
    table, name = entry.table.name, spread.column.name
    example = such_as(next(iter(spread.examples), None))
    problem = (
        f"{counted(spread.repeated, 'value is', 'values are')} on several rows, up to "
        f"{spread.most:,}{example}. {why}, but the table has one_row_per_person."
    )
    fix = (
        "Someone with several rows is not protected as promised. If the column names the person, "
        f"write unit = {toml.value(name)} instead. If different people share its values, say so "
        f"under [{toml.key('tables', table, 'columns')}], beside any other keys that it has:"
    )
    topic = Topic.REPEATED_PERSON if is_sure else Topic.REPEATED_VALUE
    line = f"{toml.key(name)} = {{ shared = true }}"
    return Finding(topic, problem, fix, table, name, spread.repeated, [line])
