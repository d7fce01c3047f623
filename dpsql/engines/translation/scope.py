"""The tables of one FROM clause, and the columns and subqueries that its expressions can name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from sqlglot import exp

from dpsql.engines.translation.aggregates import has_aggregates
from dpsql.engines.translation.comparisons import alike, compared
from dpsql.engines.translation.depth import nesting
from dpsql.engines.translation.scalars import Scalars
from dpsql.engines.translation.values import Unsupported, Value
from dpsql.sql.trees import Expr, conjuncts
from dpsql.sql.types import fold

Columns = Sequence[tuple[str, Value]]  # each with its name in DuckDB's SQL


@dataclass(frozen=True)
class Rows:
    sql: str  # a query, or the name of a step
    columns: Columns  # the SQL of each is its name there
    is_name: bool = False
    computes: bool = False  # a column of it is more than a copy
    depth: int = 0  # of its expressions, if those that they read were written into them
    is_correlated: bool = False  # a subquery in it names a column from outside


class Queries(Protocol):
    """What translates the queries that a scope holds."""

    def query(self, node: Expr, outer: "Scope | None" = None) -> Rows: ...

    def table(self, node: exp.Table) -> Rows: ...

    def selected(self, columns: Columns, rest: str) -> Rows: ...

    def new_alias(self) -> str: ...


class Scope:
    def __init__(self, queries: Queries, writer: Scalars, outer: "Scope | None" = None) -> None:
        self._queries, self._outer = queries, outer
        self._tables: list[tuple[str, str, Value]] = []  # the folded alias, the name, the column
        self._uses: list[str] = []  # the SQL of a column, each time that it is named
        self._depths: dict[str, int] = {}  # below each column, by its SQL
        self._read: list[Rows] = []  # its tables
        self._asked: list[Rows] = []  # and the subqueries that can name them
        self._conditions: list[str] = []
        self._looks_out = False
        self.filters: list[str] = []  # what its joins leave for WHERE
        self.writer = replace(writer, around=self)

    def add(self, alias: str, rows: Rows) -> str:
        """The rows as an item of FROM, whose columns can be named from now on."""
        name = self._queries.new_alias()
        self._read.append(rows)
        for column, value in rows.columns:
            self._tables.append((fold(alias), column, replace(value, sql=f"{name}.{value.sql}")))
            self._depths[f"{name}.{value.sql}"] = rows.depth
        sql = self.writer.dialect.fenced(rows.sql) if rows.computes else rows.sql
        return f"{sql if rows.is_name else f'({sql})'} AS {name}"

    def summed_up(self, rows: Rows, expressions: Sequence[str]) -> Rows:
        """Rows that are selected from this scope, with what is known of all below them."""
        own = max(map(nesting, [*expressions, *self._conditions]), default=0)
        inner = any(each.is_correlated for each in (*self._read, *self._asked))
        return replace(rows, depth=own + self._below(), is_correlated=inner or self._looks_out)

    def _below(self) -> int:
        return sum(max((r.depth for r in each), default=0) for each in (self._read, self._asked))

    def all(self) -> list[tuple[str, Value]]:
        return [(name, value) for _, name, value in self._tables]

    def column(self, node: exp.Column) -> Value:
        table, wanted = fold(node.table), fold(node.name)
        for alias, name, value in self._tables:
            if fold(name) == wanted and table in ("", alias):
                self._uses.append(value.sql)
                return value
        if not self._outer:
            raise Unsupported("a subquery in this place")
        self._looks_out = True
        return self._outer.column(node)

    def exists(self, query: Expr) -> Value:
        return Value(f"(EXISTS ({self._subquery(query).sql}))", "BOOLEAN")

    def any(self, sign: str, value: Value, query: Expr, *, filters: bool) -> Value:
        """Unless it `filters` rows, an engine's own IN may give FALSE where NULL is due."""
        item = (scope := Scope(self._queries, self.writer)).add("", self._subquery(query))
        value, other = alike(self.writer, [value, scope.all()[0][1]])

        def exists(test: str) -> str:
            return f"EXISTS (SELECT 1 FROM {item} WHERE {test})"

        if sign != "=":
            test = compared(self.writer, sign, value, other).sql
            holds, unknown = exists(test), exists(f"{test} IS NULL")
        else:
            holds = f"({value.sql} IN (SELECT {other.sql} FROM {item}))"
            if filters:
                return Value(holds, "BOOLEAN")
            unknown = (
                f"({value.sql} IS NULL AND {exists('TRUE')} OR {exists(f'{other.sql} IS NULL')})"
            )
        return Value(f"CASE WHEN {holds} THEN TRUE WHEN NOT {unknown} THEN FALSE END", "BOOLEAN")

    def _subquery(self, query: Expr) -> Rows:
        self._asked.append(rows := self._queries.query(query, self))
        return rows

    def joined(self, head: Expr, joins: Sequence[exp.Join]) -> str:
        sql = self._source(head)[0]
        for join in joins:
            before = len(self._tables)
            if self._is_lookup(join):
                sql = f"{sql} {self._looked_up(join)}"
                continue
            if self._can_write_in(join, joins):
                for each in join.this.this.expressions:
                    value = self.writer.value(each.unalias())
                    self._depths[value.sql] = nesting(value.sql) + self._below()
                    self._tables.append((fold(join.this.alias), each.output_name, value))
                continue
            item, is_lateral = self._source(join.this)
            tests = [self._shared(name.name, before) for name in join.args.get("using") or ()]
            tests += map(self._matching, conjuncts(join.args.get("on")))
            test, side = " AND ".join(tests) or "TRUE", join.side.upper()
            self._conditions.append(test)
            item = f"LATERAL {item}" if is_lateral else item
            sql += self._filtered_early(join, joins, before) if is_lateral else ""
            if join.kind.upper() == "ANTI" and isinstance(join.parent, exp.Select):
                del self._tables[before:]
                self.filters.append(f"NOT EXISTS (SELECT 1 FROM {item} WHERE {test})")
            elif join.kind.upper() in ("SEMI", "ANTI") or join.method or side == "RIGHT":
                raise Unsupported("this kind of join")
            elif side or tests:
                sql = f"{sql} {side or 'INNER'} JOIN {item} ON {test}"
            else:
                sql = f"{sql} CROSS JOIN {item}"
            if side:  # either side may now be NULL
                self._tables = [(a, n, replace(v, filled=False)) for a, n, v in self._tables]
        return sql

    def _can_write_in(self, join: exp.Join, joins: Sequence[exp.Join]) -> bool:
        """Whether it only names tests such as EXISTS, which can be written where they are used."""
        query = join.this.this
        return (
            self.writer.dialect.looks_one_query_out
            and join.kind.upper() == "CROSS"
            and isinstance(query, exp.Select)
            and clauses(query) == {"expressions"}
            and all(item.find(exp.Query) and not has_aggregates(item) for item in query.expressions)
            and not _has_full(joins)  # which could pad them
        )

    def _filtered_early(self, join: exp.Join, joins: Sequence[exp.Join], before: int) -> str:
        """A join to one row, on the parts of WHERE that name only the tables before this join.

        It also keeps a hint to broadcast the first table from passing to the lateral's rows.
        """
        dialect, aliases = self.writer.dialect, {each[0] for each in self._tables[:before]}
        if not dialect.filters_late:
            return ""
        where = join.parent.args.get("where") if isinstance(join.parent, exp.Select) else None
        tests = [
            self.writer.condition(test)
            for test in conjuncts(where.this if where and not _has_full(joins) else None)
            if not test.find(exp.Query)
            and all(fold(each.table) in aliases - {""} for each in test.find_all(exp.Column))
        ]
        one = f"({dialect.table(['INTEGER'], [['1']])}) AS {self._queries.new_alias()}"
        return f" INNER JOIN {one} ON {' AND '.join(tests) or 'TRUE'}"

    def _is_lookup(self, join: exp.Join) -> bool:
        """Whether it is the inner join that finds each row's group."""
        tests = conjuncts(join.args.get("on"))
        by_keys = bool(tests) and all(isinstance(test, exp.NullSafeEQ) for test in tests)
        is_only = isinstance(join.parent, exp.Select) and len(join.parent.args["joins"]) == 1
        is_plain = isinstance(join.this, exp.Subquery) and clauses(join) == {"this", "on"}
        return self.writer.dialect.underrates_lookups and by_keys and is_only and is_plain

    def _looked_up(self, join: exp.Join) -> str:
        """An outer join and a filter, of which the planner expects half the rows to be left."""
        rows = self._queries.query(join.this.this)
        found = Rows(f"SELECT *, TRUE AS found FROM ({rows.sql}) AS listed", rows.columns)
        item = self.add(join.this.alias, found)
        self.filters.append(f"coalesce({item.rpartition(' ')[2]}.found, FALSE)")
        return (
            f"LEFT JOIN {item} ON {' AND '.join(map(self._matching, conjuncts(join.args['on'])))}"
        )

    def _source(self, node: Expr) -> tuple[str, bool]:
        """An item of FROM, and whether it names those before it."""
        uses = len(self._uses)
        is_nested = isinstance(node.this, exp.Table | exp.Subquery) and node.this.args.get("joins")
        if is_nested:
            return self._nested(node.this), len(self._uses) > uses
        if isinstance(node, exp.Table):
            return self.add(node.alias_or_name, self._queries.table(node)), False
        if not isinstance(node, exp.Subquery) or clauses(node) - {"this", "alias", "joins"}:
            raise Unsupported("this kind of table")
        rows = self._queries.query(node.this, self)
        return self.add(node.alias, self._on_top(rows, uses)), len(self._uses) > uses

    def _on_top(self, rows: Rows, uses: int) -> Rows:
        """Lateral rows, with the depth of the columns that were named after so many uses."""
        below = max((self._depths[sql] for sql in self._uses[uses:]), default=0)
        return replace(rows, depth=rows.depth + below)

    def _nested(self, head: Expr) -> str:
        """Joins in parentheses become a subquery, which may then be lateral."""
        inner, uses = Scope(self._queries, self.writer, self), len(self._uses)
        joined = inner.joined(head, head.args["joins"])
        rows, first = self._queries.selected(inner.all(), f" FROM {joined}"), len(self._tables)
        item = self.add("", self._on_top(inner.summed_up(rows, []), uses))
        for i, (alias, _, _) in enumerate(inner._tables, first):
            self._tables[i] = (alias, *self._tables[i][1:])
        return item

    def _matching(self, condition: Expr) -> str:
        """With a side that is never NULL, plain equality finds the same pairs, and sooner."""
        if isinstance(condition, exp.NullSafeEQ):
            a, b = map(self.writer.value, (condition.this, condition.expression))
            if a.type == b.type and (a.filled or b.filled):
                return compared(self.writer, "=", a, b).sql
        return self.writer.condition(condition)

    def _shared(self, name: str, right: int) -> str:
        sides = (self._tables[:right], self._tables[right:])
        a, b = (next(v for _, n, v in side if fold(n) == fold(name)) for side in sides)
        return compared(self.writer, "=", a, b).sql


def _has_full(joins: Sequence[exp.Join]) -> bool:
    return any(join.side.upper() == "FULL" for join in joins)


def clauses(node: Expr) -> set[str]:
    return {name for name, part in node.args.items() if part}
