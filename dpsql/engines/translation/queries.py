"""Translate a query: its clauses and its set operations. All names are made anew."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.engines.translation.aggregates import has_aggregates, terms
from dpsql.engines.translation.comparisons import common_type
from dpsql.engines.translation.scalars import Scalars
from dpsql.engines.translation.scope import Columns, Rows, Scope, clauses
from dpsql.engines.translation.values import Unsupported, Value, no_lists
from dpsql.sql.trees import Expr
from dpsql.sql.types import fold
from dpsql.sql.views import is_serial, stands_apart

MAX_CHARACTERS = 5_000_000  # but for the tables that come with a query

_CUTS = {"order", "limit", "offset"}
_OF_SELECT = {"expressions", "from_", "joins", "where", "group", "having", "qualify", "distinct"}
_OF_SET_OPERATION = {"this", "expression", "distinct"}


class Translator:
    """Of one step. `once` makes rows a step of their own."""

    def __init__(
        self, writer: Scalars, table: Callable[[exp.Table], Rows], once: Callable[[Rows], Rows]
    ) -> None:
        self._writer, self._table, self._once = writer, table, once
        self._numbers = itertools.count(1)

    def query(self, node: Expr, outer: Scope | None = None) -> Rows:
        if isinstance(node, exp.Subquery) and clauses(node) == {"this"}:
            return self.query(node.this, outer)
        if isinstance(node, exp.Select) and clauses(node) <= _OF_SELECT | _CUTS:
            rows = self._select(node, Scope(self, self._writer, outer))
            is_numbered = any(is_serial(item.unalias()) for item in node.expressions)
            return self._once(rows) if is_numbered else rows  # or a row could get two numbers
        if isinstance(node, exp.SetOperation) and clauses(node) <= _OF_SET_OPERATION:
            return self._combined(node, outer)
        raise Unsupported("this kind of subquery")

    def table(self, node: exp.Table) -> Rows:
        return self._table(node)

    def new_alias(self) -> str:
        return f"t{next(self._numbers)}"

    def selected(self, columns: Columns, rest: str, *, distinct: bool = False) -> Rows:
        names: dict[str, None] = {}
        for name, _ in columns:
            stem = re.sub("[^a-z0-9_]", "_", fold(name))[:40] or "column"
            options = (f"{stem}_{n}" if n else stem for n in itertools.count())
            names[next(option for option in options if option not in names)] = None
        pairs = list(zip(columns, map(self._writer.dialect.quoted, names), strict=True))
        items = ", ".join(f"{value.sql} AS {new}" for (_, value), new in pairs)
        if len(items) + len(rest) > MAX_CHARACTERS:
            raise Unsupported("a query this large")
        return Rows(
            f"SELECT {'DISTINCT ' * distinct}{items or '1 AS one'}{rest}",
            [(name, replace(v, sql=new, constant=None, text=None)) for (name, v), new in pairs],
            computes=not all(re.fullmatch(r"t\d+\.\S+", value.sql) for _, value in columns),
        )

    def _select(self, node: exp.Select, scope: Scope) -> Rows:
        rest = ""
        if source := node.args.get("from_"):
            rest = f" FROM {scope.joined(source.this, node.args.get('joins') or ())}"
        where = [scope.writer.condition(where.this)] if (where := node.args.get("where")) else []
        if tests := [*scope.filters, *where]:
            rest += f" WHERE {' AND '.join(tests)}"
        columns = [column for item in node.expressions for column in _item(item, scope)]
        if group := node.args.get("group"):
            rest += _grouping(group, node.expressions, scope.writer)
            columns = [(name, replace(value, filled=False)) for name, value in columns]
        if having := node.args.get("having"):
            rest += f" HAVING {_writer_of(having, scope).condition(having.this)}"
        if distinct := bool(node.args.get("distinct")):
            no_lists([value for _, value in columns])
        cut = _cut(node, scope.writer)
        if qualify := node.args.get("qualify"):
            if clauses(node) & {"distinct", *_CUTS}:
                raise Unsupported("this use of QUALIFY")
            rows = self._qualified(columns, _writer_of(qualify, scope).value(qualify.this), rest)
        else:
            rows = self.selected(columns, rest + cut, distinct=distinct)
        rows = scope.summed_up(rows, [*tests, cut, *(value.sql for _, value in columns)])
        is_fenced = clauses(node) & {"group", "distinct", "limit", "offset"}
        return replace(rows, computes=stands_apart(node) or (rows.computes and not is_fenced))

    def _qualified(self, columns: Columns, condition: Value, rest: str) -> Rows:
        """QUALIFY."""
        scope = Scope(self, self._writer)
        item = scope.add("", self.selected([*columns, ("kept", condition)], rest))
        *columns, (_, kept) = scope.all()
        return self.selected(columns, f" FROM {item} WHERE {kept.sql}")

    def _combined(self, node: exp.SetOperation, outer: Scope | None) -> Rows:
        sides = [self.query(side, outer) for side in (node.this, node.expression)]
        pairs = list(zip(*([value for _, value in side.columns] for side in sides), strict=True))
        types = [
            a.type if a.type == b.type else common_type(self._writer, [a, b]) for a, b in pairs
        ]
        if node.args.get("distinct") or not isinstance(node, exp.Union):
            no_lists([value for pair in pairs for value in pair])
        first, second = (self._as_arm(side, types) for side in sides)
        operator = node.key.upper() + " ALL" * (not node.args.get("distinct"))
        return Rows(
            f"({first.sql}) {operator} ({second.sql})",
            [(name, Value(value.sql, value.type)) for name, value in first.columns],
            computes=first.computes or second.computes,
            depth=1 + max(side.depth for side in sides),
            is_correlated=any(side.is_correlated for side in sides),
        )

    def _as_arm(self, rows: Rows, types: Sequence[str]) -> Rows:
        if [value.type for _, value in rows.columns] == types:
            return rows
        item = (scope := Scope(self, self._writer)).add("", rows)
        pairs = zip(scope.all(), types, strict=True)
        columns = [(name, scope.writer.cast(value, type_)) for (name, value), type_ in pairs]
        return scope.summed_up(self.selected(columns, f" FROM {item}"), [v.sql for _, v in columns])


def _item(node: Expr, scope: Scope) -> Columns:
    if isinstance(node, exp.Star):
        return scope.all()
    name = node.output_name if isinstance(node, exp.Alias | exp.Column) else ""
    return [(name, _writer_of(node, scope).value(node.unalias()))]


def _writer_of(node: Expr, scope: Scope) -> Scalars:
    return replace(scope.writer, depth=None) if has_aggregates(node) else scope.writer


def _grouping(group: exp.Group, items: Sequence[Expr], writer: Scalars) -> str:
    def listed(keys: Sequence[Expr]) -> str:
        no_lists(values := [writer.value(key) for key in keys])
        return ", ".join(dict.fromkeys(value.sql for value in values))

    match group.expressions:
        case [] if group.args.get("all"):
            keys = listed([item.unalias() for item in items if not has_aggregates(item)])
        case [exp.GroupingSets(expressions=sets)]:
            keys = f"GROUPING SETS ({', '.join(f'({listed(s.expressions)})' for s in sets)})"
        case [exp.Tuple(expressions=[])]:
            return "" if any(map(has_aggregates, items)) else " HAVING count(*) >= 0"
        case _:
            keys = listed(group.expressions)
    return f" GROUP BY {keys}" if keys else ""


def _cut(node: exp.Select, writer: Scalars) -> str:
    sql = ""
    if order := node.args.get("order"):
        sql = f" ORDER BY {', '.join(map(str, terms(writer, order.expressions)))}"
    for name in ("limit", "offset"):
        if clause := node.args.get(name):
            sql += f" {name.upper()} {min(int(clause.expression.name), 2**30 - 1)}"
    return sql
