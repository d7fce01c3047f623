"""Count the work of a statement, if every filter keeps all rows and no scan is skipped.

The count reads only the statement's tree and what `Relation` says of its tables.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from sqlglot import exp

from dpsql.analysis.syntax.functions import AGGREGATES
from dpsql.sql.trees import Expr, called, conjuncts, find_all
from dpsql.sql.types import fold
from dpsql.sql.views import is_shared
from dpsql.timing import expressions, joins
from dpsql.timing.joins import Condition, Item
from dpsql.timing.relations import Column, Relation
from dpsql.timing.work import Unit, Work

Names = Mapping[str, Callable[[], Relation]]  # the steps and tables that a statement can name

_CACHED_ROWS = 500_000  # in a hash table of this many rows, each look-up misses the caches
_ROW_GROUP = 122_880  # DuckDB gives each of these to one thread
_SCALING = 0.7  # n threads are n to this power times as quick as one


class Estimator:
    """Adds up the work of statements that run one after another."""

    def __init__(
        self, work: Work, known: Callable[[Expr], Relation | None], threads: int, keeps_steps: bool
    ) -> None:
        """`known` describes a source, or counts the rows of a public item of FROM."""
        self._work, self._known, self._threads = work, known, threads
        self._kept: dict[tuple[Expr, ...], Relation] | None = {} if keeps_steps else None

    def statement(self, query: Expr, tables: Mapping[str, Relation], rows: float) -> Relation:
        """Count a statement that comes with these tables, and that gives `rows` at most."""
        names = {name: partial(tables.__getitem__, name) for name in tables}
        return self._query(query, names, {}, None, rows)

    def _query(
        self,
        query: Expr,
        names: Names,
        outer: Mapping[str, Item],
        wanted: Collection[str] | None,
        most: float = math.inf,
    ) -> Relation:
        """`outer` has the items of enclosing queries. Only `wanted` columns are computed."""
        steps = query.ctes if isinstance(query, exp.Query) else []
        for n, step in enumerate(steps, 1):
            names = {**names, step.alias: cache(partial(self._step, steps[:n], names))}
        if isinstance(query, exp.Subquery):
            return self._query(query.this, names, outer, wanted, most)
        if isinstance(query, exp.Select):
            return self._select(query, names, outer, wanted, most)
        if not isinstance(query, exp.SetOperation):
            return Relation(len(query.expressions) or 1)
        left, right = (self._query(q, names, outer, None, most) for q in (query.left, query.right))
        columns = {
            name: Column(a.distinct + b.distinct, max(a.width, b.width))
            for (name, a), b in zip(left.columns.items(), right.columns.values(), strict=False)
        }
        rows = left.rows + right.rows
        if query.args.get("distinct") or not isinstance(query, exp.Union):
            self._hash(rows, len(columns), rows, len(columns))
        return Relation(rows, columns, is_private=left.is_private or right.is_private)

    def _step(self, steps: Sequence[exp.CTE], names: Names) -> Relation:
        """The last of these steps, which costs nothing if an earlier statement has kept it."""
        step, key = steps[-1], tuple(each.this for each in steps)
        kept = self._kept if is_shared(step) and self._kept is not None else {}
        if key not in kept:
            kept[key] = found = self._query(step.this, names, {}, None)
            if step.args.get("materialized"):
                self._add(Unit.KEPT, found.rows, len(found.columns))
                self._work[Unit.STATEMENT] += kept is self._kept
        return kept[key]

    def _select(
        self,
        query: exp.Select,
        names: Names,
        outer: Mapping[str, Item],
        wanted: Collection[str] | None,
        most: float,
    ) -> Relation:
        group, is_distinct = query.args.get("group"), bool(query.args.get("distinct"))
        if is_distinct or (group and group.args.get("all")):
            wanted = None
        selected = [
            item
            for item in query.expressions
            if wanted is None or item.is_star or fold(item.alias_or_name) in wanted
        ]
        joined: list[exp.Join] = query.args.get("joins") or []
        where = query.args.get("where")
        tests = [
            t
            for c in (where and where.this, *(j.args.get("on") for j in joined))
            for t in conjuncts(c)
        ]
        clauses = [
            c for name in ("group", "having", "qualify", "order") if (c := query.args.get(name))
        ]
        scope = self._scope(query, [*selected, *tests, *clauses], wanted, names, outer)
        conditions = [*map(scope.condition, tests), *scope.using(joined)]
        steps = joins.order(scope.items, conditions)
        rows = self._join(scope, steps)
        for each in conditions:
            alone = scope.items[min(each.aliases)].relation.rows if len(each.aliases) == 1 else rows
            self._evaluate(each.tree, alone, scope, names)
        scope.equate(conditions)
        for tree in (*selected, *clauses):
            self._evaluate(tree, rows, scope, names)

        first = scope.items[steps[0].alias].relation
        keys = first.keys if all(step.fan_out == 1 for step in steps) else ()
        keys_of = [{(steps[0].alias, name) for name in key} for key in keys]
        aggregates = sum(len(_aggregates(tree)) for tree in (*selected, *clauses))
        if group or aggregates or is_distinct:
            plain = [item.unalias() for item in selected if not _aggregates(item)]
            by = [] if not (group or is_distinct) else (group and group.expressions) or plain
            groups = min(rows, most, math.prod(scope.describe(key).distinct for key in by))
            self._hash(rows, len(by) + aggregates, groups, len(by) + aggregates)
            rows, keys_of = groups, [{at for key in by for at in scope.places(key)}]
        columns, places = scope.project(selected, rows)
        keys = tuple(frozenset(places[at] for at in key) for key in keys_of if key <= places.keys())
        private = any(item.relation.is_private for item in scope.items.values())
        return Relation(rows, columns, keys, is_private=private)

    def _scope(
        self,
        query: exp.Select,
        trees: list[Expr],
        wanted: Collection[str] | None,
        names: Names,
        outer: Mapping[str, Item],
    ) -> "Scope":
        """The items of FROM, once each is computed or read, and those of `outer` that it reads."""
        clauses = [*filter(None, [query.args.get("from_")]), *(query.args.get("joins") or ())]
        nested = [clause.this for clause in clauses if not isinstance(clause.this, exp.Table)]
        read = [c for tree in (*trees, *nested) for c in find_all(tree, exp.Column)]
        using = {fold(name.name) for clause in clauses for name in clause.args.get("using") or ()}
        has_star = any(tree.is_star for tree in trees)
        items: dict[str, Item] = {}
        for clause in clauses:
            tree, alias = clause.this, clause.this.alias_or_name
            used = using | {fold(c.name) for c in read if c.table in (alias, "")}
            needed = (None if wanted is None else used | set(wanted)) if has_star else used
            if isinstance(tree, exp.Table) and tree.name in names and not tree.db:
                relation = names[tree.name]()
            elif isinstance(tree, exp.Subquery | exp.Lateral):
                relation = self._query(tree.this, names, {**outer, **items}, needed)
                relation = self._known(tree) or relation
            else:
                relation = self._known(tree) or Relation(1)
            for name, column in relation.columns.items() if relation.is_stored else ():
                if needed is None or name in needed:
                    self._add(Unit.READ, relation.rows)
                    self._add(Unit.CHARACTER, relation.rows, column.width)
            kinds = {clause.text("kind").upper(), clause.text("method").upper()}
            is_lateral = any(c.table in items for c in find_all(tree, exp.Column))
            if is_lateral:  # its rows are those for all of the others' rows together
                others = max(item.relation.rows for item in items.values())
                relation = replace(relation, rows=max(1, relation.rows / others), keys=())
            items[alias] = Item(tree, relation, bool(kinds & {"SEMI", "ANTI", "ASOF"}))
        own = (
            c for tree in trees for c in expressions.own_nodes(tree) if isinstance(c, exp.Column)
        )
        items |= {c.table: outer[c.table] for c in own if c.table in outer}
        return Scope(items or {"": Item(query, Relation(1))}, outer)

    def _join(self, scope: "Scope", steps: list[joins.Step]) -> float:
        rows = steps[0].rows
        for step in steps[1:]:
            built = min(rows, scope.items[step.alias].relation.rows)
            self._hash(step.rows, step.keys + 1, built, step.keys + 2)
            rows = step.rows
        return rows

    def _evaluate(self, tree: Expr, rows: float, scope: "Scope", names: Names) -> None:
        """Count an expression on each row, with its windows and subqueries."""
        operations, characters = expressions.cost(tree, scope.width)
        self._add(Unit.OPERATION, rows, operations)
        self._add(Unit.CHARACTER, rows, characters)
        for node in expressions.own_nodes(tree):
            if isinstance(node, exp.Window) and len([*filter(None, node.args.values())]) > 1:
                self._add(Unit.SORTED, rows, len(find_all(node, exp.Column)) + 1)
            elif isinstance(node, exp.Query):
                wanted = () if isinstance(node.parent, exp.Exists) else None
                inner = self._query(node, names, {**scope.outer, **scope.items}, wanted)
                self._hash(rows, 2, min(rows, inner.rows), 2)

    def _hash(self, rows: float, hashed: int, entries: float, kept: int) -> None:
        """Count rows that pass through a hash table of so many entries."""
        self._add(Unit.HASHED, rows, hashed)
        self._add(Unit.MISS, rows, min(1, entries / _CACHED_ROWS))
        self._add(Unit.KEPT, entries, kept)

    def _add(self, unit: Unit, rows: float, each: float = 1) -> None:
        threads = max(1, min(self._threads, rows / _ROW_GROUP))
        self._work[unit] += rows * each / threads**_SCALING


class Scope:
    """The columns of the items of one SELECT."""

    def __init__(self, items: Mapping[str, Item], outer: Mapping[str, Item]) -> None:
        self.items, self.outer = items, outer
        self._columns = {
            (alias, name): column
            for alias, item in items.items()
            for name, column in item.relation.columns.items()
        }

    def places(self, tree: Expr) -> list[tuple[str, str]]:
        """The item and the name of each of the columns that an expression reads here."""
        found = (self._place(column) for column in find_all(tree, exp.Column))
        return [place for place in dict.fromkeys(found) if place[0] in self.items]

    def width(self, column: exp.Column) -> float:
        return self._column(self._place(column)).width

    def describe(self, tree: Expr) -> Column:
        read = [self._column(place) for place in self.places(tree)]
        is_new = bool(_aggregates(tree) or tree.find(exp.Window, exp.Query))
        distinct = math.inf if is_new else math.prod(column.distinct for column in read)
        return Column(distinct, max((column.width for column in read), default=0))

    def project(
        self, selected: Iterable[Expr], rows: float
    ) -> tuple[dict[str, Column], dict[tuple[str, str], str]]:
        """The columns of the result, and the new name of each that is passed on as it is."""
        columns, names = dict[str, Column](), dict[tuple[str, str], str]()
        for item in selected:
            if item.is_star:
                columns |= {name: column for (_, name), column in self._columns.items()}
                names |= {place: place[1] for place in self._columns}
                continue
            columns[name := fold(item.alias_or_name)] = self.describe(item)
            if isinstance(value := item.unalias(), exp.Column):
                names[self._place(value)] = name
        return {n: replace(c, distinct=min(c.distinct, rows)) for n, c in columns.items()}, names

    def condition(self, tree: Expr) -> Condition:
        def aliases(part: Expr) -> frozenset[str]:
            return frozenset(alias for alias, _ in self.places(part))

        sides = (tree.left, tree.right) if isinstance(tree, exp.EQ | exp.NullSafeEQ) else ()
        return Condition(tree, aliases(tree), tuple((side, aliases(side)) for side in sides))

    def using(self, joined: Iterable[exp.Join]) -> Iterable[Condition]:
        for join in joined:
            for name in join.args.get("using") or ():
                left, right = exp.column(name.name), exp.column(name.name, join.this.alias_or_name)
                yield self.condition(exp.EQ(this=left, expression=right))

    def equate(self, conditions: Iterable[Condition]) -> None:
        """Of two columns that must be equal, each has no more values than the other."""
        for each in conditions:
            places = [self._place(side) for side, _ in each.sides if isinstance(side, exp.Column)]
            if len(places) == 2:
                fewest = min(self._column(place).distinct for place in places)
                self._columns |= {p: replace(self._column(p), distinct=fewest) for p in places}

    def _place(self, column: exp.Column) -> tuple[str, str]:
        name = fold(column.name)
        holders = (alias for alias in self.items if (alias, name) in self._columns)
        return column.table or next(holders, ""), name

    def _column(self, place: tuple[str, str]) -> Column:
        return self._columns.get(place) or Column(math.inf)


def _aggregates(tree: Expr) -> list[Expr]:
    found = expressions.own_nodes(tree)
    calls = (n for n in found if isinstance(n, exp.AggFunc) or called(n) in AGGREGATES)
    return [node for node in calls if not node.find_ancestor(exp.Window)]
