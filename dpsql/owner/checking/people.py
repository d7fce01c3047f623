"""Follow each row to its person, and count the rows and keys that have none, or two.

Each key that foreign keys refer to is read into a table with its person, which serves every table
below it. On another engine than DuckDB, where no table is made, the path above is read each time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.engines.versions.checks import shared_keys, shared_matches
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
_REPEATS = "SELECT count(*), $example WHERE n > 1 AND NOT coalesce(shared, false)"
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
_UNSHARE = (
    "Rows that refer to such a key are about several people, so no query can use them. "
    "Correct the keys, or refer to a column that is unique."
)


def _of_row(name: str) -> Expr:
    return column(name, "t")


@dataclass
class People:
    asker: Asker
    schema: Schema
    _keys: dict[Key, Expr] = field(default_factory=dict)
    _unsound: set[str] = field(default_factory=set)  # tables at or below a shared key

    def check(self, entry: TableSchema) -> tuple[int, list[Finding]]:
        """The number of people too. The table must name its person or follow its parent here."""
        table = entry.table
        assert isinstance(table.privacy_unit, Unit | ForeignKey)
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
                    Finding(
                        topic, f"{rows} {problem}.", fix, table.name, _listed(entry, own), count
                    )
                )

        add(Topic.NULL_UNIT, blank, "NULL in place of an id")
        if isinstance(table.privacy_unit, ForeignKey) and nobodys:
            parent = self.schema[fold(table.privacy_unit.table)]
            key = f"{parent.table.name}.{_listed(parent, table.privacy_unit.key)}"
            add(Topic.ORPHAN_KEY, orphans, f"a key that is not in {key}{such_as(orphan)}")
            add(Topic.ORPHAN_KEY, nobodys - blank - orphans, f"a key that is nobody's in {key}")
        if over:
            problem = (
                f"{counted(over, 'person has', 'people have')} more rows than max_rows = "
                f"{table.max_rows}, and the most is {most:,}."
            )
            fix = "They are scaled down, so counts and sums come out low."
            findings.append(Finding(Topic.OVER_MAX_ROWS, problem, fix, table.name, None, over))
        if (
            isinstance(table.privacy_unit, ForeignKey)
            and fold(table.privacy_unit.table) in self._unsound
        ):
            self._unsound.add(fold(table.name))  # its keys are shared because those above are
            return people, findings
        findings += self._of_keys(entry)
        if any(finding.topic is Topic.SHARED_KEY for finding in findings):
            self._unsound.add(fold(table.name))
        return people, findings

    def _of_keys(self, entry: TableSchema) -> Iterator[Finding]:
        """Keys are found to be shared by the very queries that keep a version from being used."""
        policy, link = self.asker.policy, entry.table.privacy_unit
        types = {
            e.table.name: {c.name: c.type for c in e.stored.values()} for e in self.schema.values()
        }
        if isinstance(link, ForeignKey) and policy.database:
            matches = shared_matches(policy, types, entry.table)
            if any(entry.stored[via].type == "VARCHAR" for via, _ in link.pairs):
                yield from self._shared(entry, link.via, link, matches)
        links = (e.table.privacy_unit for e in self.schema.values())
        for key, link in {k.referenced: k for k in links if isinstance(k, ForeignKey)}.items():
            if self.schema[key[0]] is entry:
                yield from self._shared(entry, link.key, link, shared_keys(policy, types, key))
                yield from self._repeats(entry, link)
                yield from self._null_keys(entry, link)

    def _null_keys(self, entry: TableSchema, link: ForeignKey) -> Iterator[Finding]:
        if set(map(fold, link.key)) == set(map(fold, entry.table.own_ids)):
            return  # those rows are reported as nobody's
        query = _over(self._rows(entry, link.key), "SELECT count(*) - count(id)")
        [(count,)] = self.asker.rows(query)
        if count:
            problem = f"{counted(count, 'row has', 'rows have')} NULL in this key."
            fix = "No row can refer to them, so the rows that were meant to are left out."
            key = _listed(entry, link.key)
            yield Finding(Topic.NULL_KEY, problem, fix, entry.table.name, key, count)

    def _shared(
        self, entry: TableSchema, names: Sequence[str], link: ForeignKey, keys: exp.Select
    ) -> Iterator[Finding]:
        parent, order = self.schema[fold(link.table)], link.referenced[1]
        id_ = self._id(parent, link.key, lambda name: column(f"k{order.index(fold(name))}"))
        rows = select([named(id_, "id")], aliased(keys, "found")).subquery()
        example = self._text("min(id)", parent, link.key)
        [(count, first)] = self.asker.rows(_over(rows, "SELECT count(*), $x", x=example))
        if count:
            problem = f"{counted(count, 'key belongs', 'keys belong')} to more than one person"
            problem += f"{such_as(first)}."
            yield Finding(
                Topic.SHARED_KEY, problem, _UNSHARE, entry.table.name, _listed(entry, names), count
            )

    def _repeats(self, entry: TableSchema, link: ForeignKey) -> Iterator[Finding]:
        example = self._text("min(id)", entry, link.key)
        [(count, first)] = self.asker.rows(_over(self._keys_of(link), _REPEATS, example=example))
        if count:
            problem = (
                f"{counted(count, 'key is', 'keys are')} on more than one row{such_as(first)}."
            )
            fix, key = (
                "That is private, but a join on such a key repeats rows.",
                _listed(entry, link.key),
            )
            yield Finding(Topic.DUPLICATE_KEY, problem, fix, entry.table.name, key, count)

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
        if isinstance(unit := entry.table.privacy_unit, Unit):
            items += [named(column(unit.column, "t"), "person"), named(exp.Null(), "lost")]
            return select(items, table).subquery()
        assert isinstance(unit, ForeignKey)
        lost = template("CASE WHEN k.id IS NULL THEN $via END", via=self._id(entry, unit.via))
        rows = select([*items, column("person", "k"), named(lost, "lost")], table)
        keys = aliased(self._keys_of(unit), "k")
        return rows.join(keys, on=self._equal(unit), join_type="left").subquery()

    def _id(
        self, entry: TableSchema, names: Sequence[str], cell: Callable[[str], Expr] = _of_row
    ) -> Expr:
        """One value to show for a key. It is NULL if any of the key's columns is."""
        if len(names) == 1:
            return cell(names[0])
        texts = (self.asker.text(cell(n), entry.stored[fold(n)].type) for n in names)
        whole = combine(exp.And, (template("NOT $x IS NULL", x=cell(n)) for n in names))
        joined = call("concat_ws", literal(", "), *texts)
        return template("CASE WHEN $whole THEN $joined END", whole=whole, joined=joined)

    def _equal(self, link: ForeignKey) -> Expr:
        """That a row `t` refers to a key `k`."""
        stored, equal = self.schema[fold(link.table)].stored, []
        for n, (via, key) in enumerate(link.pairs):
            ours = try_cast(column(via, "t"), stored[key].type)
            equal.append(exp.EQ(this=ours, expression=column(f"part_{n}", "k")))
        return combine(exp.And, equal)


def _listed(entry: TableSchema, names: Sequence[str]) -> str:
    names = [entry.stored[fold(name)].name for name in names]
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def _over(rows: Expr, text: str, **values: object) -> exp.Select:
    """A template that has no FROM, with one."""
    query = template(text, **values)
    assert isinstance(query, exp.Select)
    return query.from_(rows.copy(), copy=False)
