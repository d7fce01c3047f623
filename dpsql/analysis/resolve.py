"""Replace each name, alias, position, ALL and * of a SELECT by what it stands for.

    SELECT age // 10 AS d, COUNT(*) FROM users GROUP BY d ORDER BY 2
    →  keys: users.age // 10    order: COUNT(*)

DuckDB prefers a column to an alias of the same name, except for a bare name in ORDER BY and an
ungrouped one in HAVING. A hidden column is not in scope, so it is unknown like any other.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from dpsql.analysis.allow import MAX_WORK, limit_size
from dpsql.analysis.functions import AGGREGATES
from dpsql.analysis.refusal import refusal
from dpsql.errors import did_you_mean
from dpsql.sql.trees import Expr, call, called, is_constant, substitute
from dpsql.sql.types import fold


@dataclass(frozen=True)
class Scope:
    table: str  # folded, as the query calls it
    columns: Mapping[str, Expr]  # by folded name


@dataclass(frozen=True)
class Clauses:
    items: list[Expr]
    distinct: bool
    where: Expr | None
    keys: list[Expr] | None  # None if nothing is aggregated
    having: Expr | None
    order: list[exp.Ordered]
    limit: Expr | None
    offset: Expr | None

    @property
    def after_grouping(self) -> list[Expr]:
        return [*self.items, *filter(None, [self.having]), *(o.this for o in self.order)]

    def over(self, source: exp.Select) -> exp.Select:
        """These clauses as a query on a source. Constants would be read as positions."""
        keys = [call("coalesce", key) if is_constant(key) else key for key in self.keys or ()]
        order = [term for term in self.order if not is_constant(term) or aggregates(term)]
        everything = [exp.Tuple()] if self.keys is not None else []
        query = exp.Select(
            expressions=[item.copy() for item in self.items],
            distinct=exp.Distinct() if self.distinct else None,
            from_=source.args.get("from_"),
            where=self.where and exp.Where(this=self.where),
            group=exp.Group(expressions=keys or everything) if keys or everything else None,
            having=self.having and exp.Having(this=self.having),
            order=exp.Order(expressions=order) if order else None,
            limit=self.limit,
            offset=self.offset,
        )
        return query.copy()


def resolve(query: exp.Select, scope: Scope) -> Clauses:
    names = _Names(scope)
    items = [item for written in query.expressions for item in names.select(written)]
    where, group, having, order = map(query.args.get, ("where", "group", "having", "order"))

    keys = [_position(key, items) or names.value(key) for key in group.expressions] if group else []
    if group and group.args.get("all"):
        keys = [item for item in items if not aggregates(item) and not is_constant(item)]
    ordering = [
        exp.Ordered(**{**term.args, "this": value.copy()})
        for term in (order.expressions if order else ())
        for value in names.order(term.this, items)
    ]
    grouped = group or having or any(map(aggregates, [*items, *ordering]))
    clauses = Clauses(
        items=items,
        distinct=bool(query.args.get("distinct")),
        where=where and names.value(where.this),
        keys=list(dict.fromkeys(keys)) if grouped else None,
        having=having and names.having(having.this, keys),
        order=ordering,
        limit=_row_count(query.args.get("limit")),
        offset=_row_count(query.args.get("offset")),
    )
    everything = [*clauses.after_grouping, *keys, *filter(None, [clauses.where])]
    limit_size(exp.Tuple(expressions=[part.copy() for part in everything]))
    return clauses


def is_aggregate(node: Expr) -> bool:
    return isinstance(node, exp.Filter) or called(node) in AGGREGATES


def aggregates(tree: Expr) -> list[Expr]:
    return [node for node in tree.dfs(prune=is_aggregate) if is_aggregate(node)]


def arguments(call: Expr) -> list[Expr]:
    if isinstance(call, exp.Filter):
        return [*arguments(call.this), call.expression.this]
    parts = (a.expressions[0] if isinstance(a, exp.Distinct) else a for a in call.expressions)
    return [part for part in parts if not isinstance(part, exp.Star)]


class _Names:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._aliases: dict[str, list[Expr]] = {}
        self._copied = 0

    def select(self, item: Expr) -> Iterator[Expr]:
        if not item.is_star:
            value = self.value(item.unalias())
            limit_size(value)
            if isinstance(item, exp.Alias):
                self._aliases.setdefault(fold(item.alias), []).append(value)
            yield value
            return
        star = item.this if isinstance(item, exp.Column) else item
        self._check_table(item)
        left_out = [self._column(name) for name in star.args.get("except_") or ()]
        for column in self._scope.columns.values():
            if column not in left_out:
                yield _placed(column, star)

    def value(self, tree: Expr) -> Expr:
        return substitute(tree, self._column_or_alias)

    def having(self, tree: Expr, keys: list[Expr]) -> Expr:
        def name(node: Expr) -> Expr | None:
            if is_aggregate(node):
                return self.value(node)
            if (column := self._known_column(node)) in keys:
                return column
            return self._alias(node) or self._column_or_alias(node)

        return substitute(tree, name)

    def order(self, term: Expr, items: list[Expr]) -> list[Expr]:
        if isinstance(term, exp.Var):  # ALL
            return items
        return [_position(term, items) or self._alias(term) or self.value(term)]

    def _column_or_alias(self, node: Expr) -> Expr | None:
        if not isinstance(node, exp.Column):
            return None
        return self._known_column(node) or self._alias(node) or self._column(node)

    def _known_column(self, node: Expr) -> Expr | None:
        known = isinstance(node, exp.Column) and fold(node.name) in self._scope.columns
        return self._column(node) if known else None

    def _column(self, node: Expr) -> Expr:
        self._check_table(node)
        if (column := self._scope.columns.get(fold(node.name))) is None:
            known = [column.name for column in self._scope.columns.values()]
            hint = did_you_mean(node.name, known)
            if not hint and node.this.args.get("quoted"):
                hint = "Double quotes name a column; text goes in single quotes."
            raise refusal(f"there is no column `{node.name}`", node, hint)
        return _placed(column, node)

    def _check_table(self, node: Expr) -> None:
        if (table := node.text("table")) and fold(table) != self._scope.table:
            raise refusal(f"`{table}` is not the table that this query reads", node)

    def _alias(self, node: Expr) -> Expr | None:
        bare = isinstance(node, exp.Column) and not node.table
        if not bare or not (values := self._aliases.get(fold(node.name))):
            return None
        if any(value != values[0] for value in values):
            raise refusal(f"several columns are called `{node.name}`", node, "Rename one.")
        self._copied += sum(1 for _ in values[0].walk())
        if self._copied > MAX_WORK / 10:
            raise refusal("the query is too large once its aliases are written out", node)
        return values[0].copy()


def _placed(column: Expr, written: Expr) -> Expr:
    """The column, remembering where the analyst named it."""
    placed = column.copy()
    placed.meta.update((written.this if isinstance(written, exp.Column) else written).meta)
    return placed


def _position(term: Expr, items: list[Expr]) -> Expr | None:
    if not (isinstance(term, exp.Literal) and term.is_int):
        return None
    if not 1 <= int(term.name) <= len(items):
        raise refusal(f"there is no column at position {term.name}", term)
    return items[int(term.name) - 1]


def _row_count(clause: Expr | None) -> Expr | None:
    count = clause and (clause.args.get("count") or clause.args.get("expression"))
    whole = isinstance(count, exp.Literal) and count.is_int and len(count.name) < 19
    if count and not whole and not isinstance(count, exp.Var | exp.Null):
        raise refusal("LIMIT and OFFSET take a whole number from 0 up", clause)
    return clause
