"""Follow each row to its person, and count the rows and keys that have none, or two.

Each key that foreign keys refer to is read once, into a table with its person. So a table is read
once for itself and once for each such key, however long the path below it is. On another
engine than DuckDB, where no table is made, the path above it is read each time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.owner.checking.asker import Asker
from dpsql.owner.checking.finding import Finding, Topic, counted, such_as
from dpsql.policy.model import ForeignKey, Key, Unit
from dpsql.policy.schema import Schema, TableSchema
from dpsql.sql.trees import (
    Expr,
    aliased,
    call,
    column,
    combine,
    literal,
    named,
    select,
    template,
    try_cast,
)
from dpsql.sql.types import fold
from dpsql.sql.views import source_table

_OF_A_KEY = (
    "min(id) AS id",
    "min(person) AS person",
    "min(person) <> max(person) AS shared",
    "count(*) AS n",
)
_REPEATS = """
    SELECT count(*) FILTER (WHERE shared), $shared,
        count(*) FILTER (WHERE NOT coalesce(shared, false)), $repeated
    WHERE n > 1
"""
_EXAMPLES = {
    "shared": "min(id) FILTER (WHERE shared)",
    "repeated": "min(id) FILTER (WHERE NOT coalesce(shared, false))",
}
# A database can give a foreign key a collation, under which it equals keys that differ.
_MATCHES = """
    SELECT min(k.id) AS id FROM $distinct JOIN $keys ON $equal HAVING min(k.person) <> max(k.person)
"""
_PEOPLE = """
    SELECT count(person), count(person) FILTER (WHERE n > $most),
        max(n) FILTER (WHERE NOT person IS NULL), sum(n) FILTER (WHERE person IS NULL),
        sum(blank), sum(orphans), $orphan
"""
_EACH_PERSON = """
    SELECT person, count(*) AS n, count(*) - count(id) AS blank,
        count(lost) AS orphans, min(lost) AS orphan
    GROUP BY person
"""
_LEFT_OUT = "No query sees a row that belongs to nobody."


@dataclass
class People:
    asker: Asker
    schema: Schema
    _keys: dict[Key, Expr] = field(default_factory=dict)

    def check(self, entry: TableSchema) -> tuple[int, list[Finding]]:
        """The number of people too. The table must name its person or have a foreign key."""
        table = entry.table
        assert isinstance(table.whose, Unit | ForeignKey)
        own = table.own_ids
        first = self._text("min(orphan)", entry, own)
        each = _over(self._rows(entry, own), _EACH_PERSON).subquery()
        query = _over(each, _PEOPLE, most=table.max_rows, orphan=first)
        [(people, over, most, nobodys, blank, orphans, orphan)] = self.asker.rows(query)
        findings = []

        def add(topic: Topic, count: int | None, problem: str, fix: str = _LEFT_OUT) -> None:
            if count:
                rows = counted(count, "row has", "rows have")
                findings.append(
                    Finding(topic, f"{rows} {problem}.", fix, table.name, _listed(own), count)
                )

        add(Topic.NULL_UNIT, blank, "NULL in place of an id")
        if isinstance(table.whose, ForeignKey) and nobodys:
            key = f"{table.whose.table}.{_listed(table.whose.key)}"
            add(Topic.ORPHAN_KEY, orphans, f"a key that is not in {key}{such_as(orphan)}")
            add(Topic.ORPHAN_KEY, nobodys - blank - orphans, f"a key that is nobody's in {key}")
        if over:
            problem = (
                f"{counted(over, 'person has', 'people have')} more rows than max_rows = "
                f"{table.max_rows}, and the most is {most:,}."
            )
            fix = "They are scaled down, so counts and sums come out low."
            findings.append(Finding(Topic.OVER_MAX_ROWS, problem, fix, table.name, None, over))
        if isinstance(table.whose, ForeignKey) and self.asker.policy.database:
            findings += self._matches(entry, table.whose)
        links = (e.table.whose for e in self.schema.values())
        referring = {link.referenced: link for link in links if isinstance(link, ForeignKey)}
        for link in referring.values():
            if self.schema[fold(link.table)] is entry:
                findings += self._repeats(entry, link)
        return people, findings

    def _repeats(self, entry: TableSchema, link: ForeignKey) -> Iterator[Finding]:
        key = _listed([entry.stored[fold(name)].name for name in link.key])
        examples = {name: self._text(first, entry, link.key) for name, first in _EXAMPLES.items()}
        query = _over(self._keys_of(link), _REPEATS, **examples)
        [(shared, first_shared, repeated, first_repeated)] = self.asker.rows(query)
        if shared:
            yield _shared(entry, key, shared, first_shared)
        if repeated:
            keys = counted(repeated, "key is", "keys are")
            problem = f"{keys} on more than one row{such_as(first_repeated)}."
            fix = "That is private, but a join on such a key repeats rows."
            yield Finding(Topic.DUPLICATE_KEY, problem, fix, entry.table.name, key, repeated)

    def _matches(self, entry: TableSchema, link: ForeignKey) -> Iterator[Finding]:
        if all(entry.stored[via].type != "VARCHAR" for via, _ in link.pairs):
            return
        own = [column(via, "t") for via in link.via]
        distinct = select(own, aliased(source_table(entry.table.name), "t")).distinct()
        keys, equal = aliased(self._keys_of(link), "k"), self._equal(link)
        matches = template(_MATCHES, distinct=aliased(distinct, "t"), keys=keys, equal=equal)
        matches.set("group", exp.Group(expressions=own))
        query = _over(exp.Subquery(this=matches), "SELECT count(*), min(id)")
        [(shared, first)] = self.asker.rows(query)
        if shared:
            yield _shared(entry, _listed(link.via), shared, first)

    def _text(self, value: str, entry: TableSchema, names: Sequence[str]) -> Expr:
        type_ = entry.stored[fold(names[0])].type if len(names) == 1 else "VARCHAR"
        return self.asker.text(template(value), type_)

    def _keys_of(self, link: ForeignKey) -> Expr:
        """A row for each value of the key that it refers to."""
        if link.referenced not in self._keys:
            table, names = link.referenced
            parts = [column(f"part_{n}") for n in range(len(names))]
            rows = self._rows(self.schema[table], link.key, parts=names)
            query = select([*parts, *map(template, _OF_A_KEY)], rows)
            query = query.where(template("NOT id IS NULL")).group_by(*parts)
            self._keys[link.referenced] = self.asker.as_table(f"keys_{len(self._keys)}", query)
        return self._keys[link.referenced]

    def _rows(self, entry: TableSchema, names: Sequence[str], parts: Sequence[str] = ()) -> Expr:
        """Each row's `id`, from the named columns; its `person`; and its key, if that is `lost`."""
        table = aliased(source_table(entry.table.name), "t")
        items = [named(column(name, "t"), f"part_{n}") for n, name in enumerate(parts)]
        items.append(named(self._id(entry, names), "id"))
        if isinstance(whose := entry.table.whose, Unit):
            items += [named(column(whose.column, "t"), "person"), named(exp.Null(), "lost")]
            return select(items, table).subquery()
        assert isinstance(whose, ForeignKey)
        lost = template("CASE WHEN k.id IS NULL THEN $via END", via=self._id(entry, whose.via))
        rows = select([*items, column("person", "k"), named(lost, "lost")], table)
        keys = aliased(self._keys_of(whose), "k")
        return rows.join(keys, on=self._equal(whose), join_type="left").subquery()

    def _id(self, entry: TableSchema, names: Sequence[str]) -> Expr:
        """One value to show for a key. It is NULL if any of the key's columns is."""
        if len(names) == 1:
            return column(names[0], "t")
        texts = (self.asker.text(column(n, "t"), entry.stored[fold(n)].type) for n in names)
        whole = combine(exp.And, (template("NOT $x IS NULL", x=column(n, "t")) for n in names))
        joined = call("concat_ws", literal(", "), *texts)
        return template("CASE WHEN $whole THEN $joined END", whole=whole, joined=joined)

    def _equal(self, link: ForeignKey) -> Expr:
        """That a row `t` refers to a key `k`."""
        stored, equal = self.schema[fold(link.table)].stored, []
        for n, (via, key) in enumerate(link.pairs):
            ours = try_cast(column(via, "t"), stored[key].type)
            equal.append(exp.EQ(this=ours, expression=column(f"part_{n}", "k")))
        return combine(exp.And, equal)


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def _over(rows: Expr, text: str, **values: object) -> exp.Select:
    """A template that has no FROM, with one."""
    query = template(text, **values)
    assert isinstance(query, exp.Select)
    return query.from_(rows.copy(), copy=False)


def _shared(entry: TableSchema, key: str, count: int, first: str | None) -> Finding:
    keys = counted(count, "key belongs", "keys belong")
    problem = f"{keys} to more than one person{such_as(first)}."
    fix = (
        "Rows that refer to such a key are about several people, so the promise does not hold. "
        "Correct the keys, or refer to a column that is unique."
    )
    return Finding(Topic.SHARED_KEY, problem, fix, entry.table.name, key, count)
