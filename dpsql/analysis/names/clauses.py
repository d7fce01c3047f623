"""Replace each name, alias, position, ALL and * of a SELECT by what it stands for.

    SELECT age // 10 AS d, COUNT(*) FROM users GROUP BY d ORDER BY 2
    →  keys: users.age // 10    order: COUNT(*)

The dialect prefers a column to an alias of the same name, except for a bare name in ORDER BY and an
ungrouped one in HAVING, and prefers both to a column of an enclosing query.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.analysis.names.scope import Scope, column_names, placed
from dpsql.analysis.query import Select, Source, is_subquery
from dpsql.analysis.refusal import refusal
from dpsql.analysis.syntax.allow import limit_size
from dpsql.analysis.syntax.calls import Call, aggregates, is_aggregate, windows
from dpsql.sql.trees import (
    Expr,
    call,
    columns_in,
    copied,
    is_constant,
    literal,
    substitute,
    with_children,
)
from dpsql.sql.types import fold

MAX_SETS = 64
MAX_COLUMNS = 10_000  # of one SELECT, with each * written out
MAX_WINDOWS = 200  # different ones, in one SELECT
MAX_COPIED = 20_000  # nodes that stand for aliases in one SELECT

# Gives the marked form of a node that holds a subquery, given the way to resolve its operands.
Marker = Callable[[Expr, Scope, Callable[[Expr], Expr]], Expr | None]


def read_clauses(query: Expr, source: Source | None, scope: Scope, mark: Marker) -> Select:
    names = Names(scope, mark, query.args.get("windows") or ())
    written = query.expressions if isinstance(query, exp.Select) else [exp.Star()]
    selected = (pair for item in written for pair in names.select(item))
    if len(pairs := list(itertools.islice(selected, MAX_COLUMNS + 1))) > MAX_COLUMNS:
        hint = "Select only the columns that are needed."
        raise refusal(f"a SELECT may have at most {MAX_COLUMNS:,} columns", hint=hint)
    labels, items = tuple(label for label, _ in pairs), tuple(item for _, item in pairs)
    where, group, having, qualify, order = map(
        query.args.get, ("where", "group", "having", "qualify", "order")
    )
    distinct = query.args.get("distinct") if isinstance(query, exp.Select) else None
    keys, sets = _grouping(group, items, names) if group else ((), None)
    select = Select(
        written=query,
        names=column_names(labels),
        labels=labels,
        items=items,
        source=source,
        where=where and names.value(where.this),
        sets=sets,
        having=having and names.having(having.this, keys),
        qualify=qualify and names.value(qualify.this),
        distinct=bool(distinct),
        order=tuple(
            exp.Ordered(**{**term.args, "this": copied(value)})
            for term in (order.expressions if order else ())
            for value in names.order(term.this, items)
        ),
        limit=_row_count(query.args.get("limit")),
        offset=_row_count(query.args.get("offset")) or 0,
    )
    if distinct and (on := distinct.args.get("on")):
        terms = on.expressions if isinstance(on, exp.Tuple) else [on]
        select = _first_of_each(select, [v for term in terms for v in names.order(term, items)])
    everything = [*select.after_grouping, *keys, *filter(None, [select.where])]
    limit_size(exp.Tuple(expressions=[copied(part) for part in everything]))
    if len(found := windows(everything)) > MAX_WINDOWS:
        reason = f"a SELECT may have at most {MAX_WINDOWS} different windows"
        raise refusal(reason, found[MAX_WINDOWS], "Split it into several.")
    calls = aggregates(everything)
    for each in calls:
        used = [c for c in columns_in([each]) if not is_subquery(c.parent or c)]
        if used and not set(used).intersection(source.columns if source else ()):
            hint = "Compute it in the query that those columns belong to."
            raise refusal("this aggregates only columns of an enclosing query", each, hint)
    return replace(select, keys=keys) if group or having or calls else select


class Names:
    def __init__(self, scope: Scope, mark: Marker, named_windows: Sequence[Expr] = ()) -> None:
        self._scope, self._mark = scope, mark
        self._windows = {fold(window.name): window for window in named_windows}
        self._aliases: dict[str, list[Expr]] = {}
        self._selected: dict[str, list[Expr]] = {}  # bare columns, by their own names
        self._copied = 0

    def select(self, item: Expr) -> Iterator[tuple[str | None, Expr]]:
        """The label and the value of each column that an item gives."""
        if isinstance(item, exp.Star) or isinstance(item.this, exp.Star):
            pairs = list(self._star(item))
        else:
            limit_size(value := self.value(item.unalias()))
            pairs = [
                (item.alias_or_name if isinstance(item, exp.Alias | exp.Column) else None, value)
            ]
        known = self._aliases if isinstance(item, exp.Alias) else self._selected
        for label, value in pairs:
            known.setdefault(fold(label or ""), []).append(value)
            yield label, value

    def value(self, tree: Expr) -> Expr:
        return substitute(tree, lambda node: self._resolved(node, self.value))

    def having(self, tree: Expr, keys: Sequence[Expr]) -> Expr:
        def name(node: Expr) -> Expr | None:
            if is_aggregate(node):
                return self.value(node)
            if isinstance(node, exp.Column) and self._scope.own(node) not in keys:
                return self._alias(node) or self.value(node)
            return self._resolved(node, lambda part: self.having(part, keys))

        return substitute(tree, name)

    def order(self, term: Expr, items: Sequence[Expr]) -> Sequence[Expr]:
        if isinstance(term, exp.Var):  # ALL
            return items
        bare = isinstance(term, exp.Column) and not term.table
        selected = self._selected.get(fold(term.name), []) if bare else []
        same = selected[0] if len(set(selected)) == 1 else None
        return [position(term, items) or self._alias(term) or same or self.value(term)]

    def _resolved(self, node: Expr, resolve: Callable[[Expr], Expr]) -> Expr | None:
        if isinstance(node, exp.Column):
            return self._scope.own(node) or self._alias(node) or self._scope.find(node)
        if isinstance(node, exp.Window) and node.args.get("alias"):
            return with_children(self._written_out(node), resolve)
        if is_aggregate(node) and node.find(exp.Array):  # quantile_cont(x, [0.25, 0.75])
            parts = Call.of(node)
            value, fractions = parts.arguments
            each = (replace(parts, arguments=(value, q)).tree() for q in fractions.expressions)
            return exp.Array(expressions=[resolve(tree) for tree in each])
        return self._mark(node, self._scope, resolve)

    def _written_out(self, window: Expr) -> Expr:
        """OVER w, with what WINDOW w AS (...) says in its place."""
        parts, seen = dict(window.args), set()
        while name := parts.pop("alias", None):
            if fold(name.name) in seen or not (base := self._windows.get(fold(name.name))):
                raise refusal(f"there is no window `{name.name}`", name)
            seen.add(fold(name.name))
            parts |= {key: part for key, part in base.args.items() if not parts.get(key)}
        return exp.Window(**parts).copy()

    def _star(self, item: Expr) -> Iterator[tuple[str | None, Expr]]:
        star = item.this if isinstance(item, exp.Column) else item
        left_out = star.args.get("except_") or ()
        for column in left_out:
            if not any(name.answers(column.table, column.name) for name in self._scope.names):
                self._scope.find(column)
        replaced = {fold(new.alias): new.this for new in star.args.get("replace") or ()}
        for name in self._scope.star(item):
            if not any(replace(name, merged=False).answers(c.table, c.name) for c in left_out):
                new = replaced.get(fold(name.label or ""))
                yield name.label, self.value(new) if new else placed(name.value, star)

    def _alias(self, node: Expr) -> Expr | None:
        bare = isinstance(node, exp.Column) and not node.table
        if not bare or not (values := self._aliases.get(fold(node.name))):
            return None
        if any(value != values[0] for value in values):
            raise refusal(f"several columns are called `{node.name}`", node, "Rename one.")
        self._copied += sum(1 for _ in values[0].walk())
        if self._copied > MAX_COPIED:
            reason = f"the query is too large: aliases may stand for at most {MAX_COPIED:,} parts"
            raise refusal(reason, node, "Compute the value once, in a subquery.")
        return values[0].copy()


def position(term: Expr, items: Sequence[Expr]) -> Expr | None:
    if not (isinstance(term, exp.Literal) and term.is_int):
        return None
    if not 1 <= int(term.name) <= len(items):
        raise refusal(f"there is no column at position {term.name}", term)
    return items[int(term.name) - 1]


def _grouping(
    group: Expr, items: Sequence[Expr], names: Names
) -> tuple[tuple[Expr, ...], tuple[tuple[int, ...], ...] | None]:
    """The keys, and the grouping sets if there are several."""
    if group.args.get("all"):
        plain = (
            i for i in items if not aggregates([i]) and not windows([i]) and not is_constant(i)
        )
        return tuple(dict.fromkeys(plain)), None

    def sets_of(node: Expr) -> list[list[Expr]]:
        if not isinstance(node, exp.Group | exp.Tuple | exp.Rollup | exp.Cube | exp.GroupingSets):
            return [[position(node, items) or names.value(node)]]
        parts = [sets_of(part) for part in node.expressions]
        found: Iterator[Sequence[list[Expr]]]
        if isinstance(node, exp.GroupingSets):
            found = ([keys] for part in parts for keys in part)
        elif isinstance(node, exp.Rollup):
            found = ([part[0] for part in parts[:n]] for n in range(len(parts), -1, -1))
        else:
            none: list[list[Expr]] = [[]] if isinstance(node, exp.Cube) else []
            found = itertools.product(*(part + none for part in parts))
        sets = [list(itertools.chain(*keys)) for keys in itertools.islice(found, MAX_SETS + 1)]
        if len(sets) > MAX_SETS:
            hint = "List the totals that are needed with GROUPING SETS."
            raise refusal(f"a query may have {MAX_SETS} grouping sets at most", node, hint)
        return sets

    sets = sets_of(group)
    keys = tuple(dict.fromkeys(itertools.chain(*sets)))
    positions = tuple(tuple(sorted(set(map(keys.index, each)))) for each in sets)
    return keys, positions if len(sets) > 1 else None


def _first_of_each(select: Select, keys: list[Expr]) -> Select:
    """DISTINCT ON, as QUALIFY row_number() OVER (...) = 1."""
    if select.qualify or windows([*keys, *select.order]):
        raise refusal("DISTINCT ON cannot be combined with a window", keys[0], "Use a subquery.")
    order = exp.Order(expressions=[copied(term) for term in select.order]) if select.order else None
    place = exp.Window(this=call("row_number"), partition_by=[copied(k) for k in keys], order=order)
    return replace(select, distinct=False, qualify=exp.EQ(this=place, expression=literal(1)))


def _row_count(clause: Expr | None) -> int | None:
    if not clause:
        return None
    count = clause.args.get("count") or clause.args.get("expression") or literal(1)
    if isinstance(count, exp.Var | exp.Null):
        return None
    if not (isinstance(count, exp.Literal) and count.is_int and len(count.name) < 19):
        raise refusal("LIMIT and OFFSET take a whole number from 0 up", clause)
    return int(count.name)
