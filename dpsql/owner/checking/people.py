"""Follow each row to its person, and count the rows and keys that have none, or two.

Each key that foreign keys refer to is read once, into a table with its person. So a table is read
once for itself and once for each such key, however long the path below it is. On another
engine than DuckDB, where no table is made, the path above it is read each time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.owner.checking.asker import Asker
from dpsql.owner.checking.finding import Finding, Topic, counted, such_as
from dpsql.policy.model import ForeignKey, Unit
from dpsql.policy.schema import Schema, TableSchema
from dpsql.sql.trees import Expr, aliased, column, named, select, template, try_cast
from dpsql.sql.types import fold
from dpsql.sql.views import source_table

_KEYS = """
    SELECT id, min(person) AS person, min(person) <> max(person) AS shared, count(*) AS n
    WHERE NOT id IS NULL GROUP BY id
"""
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
    SELECT count(*), min(id) FROM (
        SELECT min(k.id) AS id FROM (SELECT DISTINCT $via AS id FROM $table) AS t
        JOIN $keys ON t.id = k.id GROUP BY t.id HAVING min(k.person) <> max(k.person))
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
    _keys: dict[tuple[str, str], Expr] = field(default_factory=dict)

    def check(self, entry: TableSchema) -> tuple[int, list[Finding]]:
        """The number of people too. The table must name its person or have a foreign key."""
        table = entry.table
        assert isinstance(table.whose, Unit | ForeignKey)
        own = table.whose.column if isinstance(table.whose, Unit) else table.whose.via
        first = self._text("min(orphan)", entry, own)
        each = _over(self._rows(entry, own), _EACH_PERSON).subquery()
        query = _over(each, _PEOPLE, most=table.max_rows, orphan=first)
        [(people, over, most, nobodys, blank, orphans, orphan)] = self.asker.rows(query)
        findings = []

        def add(topic: Topic, count: int | None, problem: str, fix: str = _LEFT_OUT) -> None:
            if count:
                rows = counted(count, "row has", "rows have")
                findings.append(Finding(topic, f"{rows} {problem}.", fix, table.name, own, count))

        add(Topic.NULL_UNIT, blank, "NULL in place of an id")
        if isinstance(table.whose, ForeignKey) and nobodys:
            key = f"{table.whose.table}.{table.whose.key}"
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
        for name in self._referred_to(entry):
            findings += self._repeats(entry, name)
        return people, findings

    def _referred_to(self, entry: TableSchema) -> list[str]:
        links = (e.table.whose for e in self.schema.values())
        ours = (
            k for k in links if isinstance(k, ForeignKey) and self.schema[fold(k.table)] is entry
        )
        return list(dict.fromkeys(entry.stored[fold(link.key)].name for link in ours))

    def _repeats(self, entry: TableSchema, key: str) -> Iterator[Finding]:
        examples = {name: self._text(first, entry, key) for name, first in _EXAMPLES.items()}
        query = _over(self._keys_of(entry, key), _REPEATS, **examples)
        [(shared, first_shared, repeated, first_repeated)] = self.asker.rows(query)
        if shared:
            yield _shared(entry, key, shared, first_shared)
        if repeated:
            keys = counted(repeated, "key is", "keys are")
            problem = f"{keys} on more than one row{such_as(first_repeated)}."
            fix = "That is private, but a join on such a key repeats rows."
            yield Finding(Topic.DUPLICATE_KEY, problem, fix, entry.table.name, key, repeated)

    def _matches(self, entry: TableSchema, link: ForeignKey) -> Iterator[Finding]:
        if entry.stored[fold(link.via)].type == "VARCHAR":
            keys = self._keys_of(self.schema[fold(link.table)], link.key)
            table, via = source_table(entry.table.name), column(link.via)
            [(shared, first)] = self.asker.rows(
                template(_MATCHES, via=via, table=table, keys=aliased(keys, "k"))
            )
            if shared:
                yield _shared(entry, link.via, shared, first)

    def _text(self, value: str, entry: TableSchema, name: str) -> Expr:
        return self.asker.text(template(value), entry.stored[fold(name)].type)

    def _keys_of(self, entry: TableSchema, key: str) -> Expr:
        if (known := (entry.table.name, fold(key))) not in self._keys:
            query = _over(self._rows(entry, key), _KEYS)
            self._keys[known] = self.asker.as_table(f"keys_{len(self._keys)}", query)
        return self._keys[known]

    def _rows(self, entry: TableSchema, name: str) -> Expr:
        """Each row's `id`, from the named column; its `person`; and its key, if that is `lost`."""
        table, id_ = aliased(source_table(entry.table.name), "t"), named(column(name, "t"), "id")
        if isinstance(whose := entry.table.whose, Unit):
            person = column(whose.column, "t")
            return select(
                [id_, named(person, "person"), named(exp.Null(), "lost")], table
            ).subquery()
        assert isinstance(whose, ForeignKey)
        parent, via = self.schema[fold(whose.table)], column(whose.via, "t")
        lost = template("CASE WHEN k.id IS NULL THEN $via END", via=via)
        on = template("$via = k.id", via=try_cast(via, parent.stored[fold(whose.key)].type))
        keys = aliased(self._keys_of(parent, whose.key), "k")
        rows = select([id_, column("person", "k"), named(lost, "lost")], table)
        return rows.join(keys, on=on, join_type="left").subquery()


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
