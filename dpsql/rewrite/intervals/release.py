"""Add a column with its trace beside each noisy column that the answer is made from."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.analysis.syntax.calls import is_aggregate
from dpsql.mechanisms.table import NoisyTable
from dpsql.rewrite.intervals.gathered import gathered, only_row
from dpsql.rewrite.intervals.rows import Relation, Rows, released, sources_of
from dpsql.rewrite.intervals.scalars import UNKNOWN, Trace, exact, or_unknown, trace
from dpsql.sql.trees import Expr, called, column
from dpsql.sql.views import Views, with_views

_SHORT = 50  # values in a trace that can be carried on any number of rows


def add_traces(
    query: Expr, views: Views, tables: Sequence[NoisyTable]
) -> tuple[Expr, tuple[int, ...]]:
    """The query with one more column for each that has a trace, and the positions of those."""
    if not tables:
        return with_views(query, views), ()
    views, query = {name: view.copy() for name, view in views.items()}, query.copy()
    tracer = _Tracer(tables)
    for name, view in views.items():
        tracer.known[name] = tracer.relation(view)
    columns = tracer.relation(query).columns
    found = {i: columns.get(name, UNKNOWN) for i, name in enumerate(_names(query))}
    found = {i: each for i, each in found.items() if each != UNKNOWN}
    tracer.add([each.sql for each in found.values()])
    return with_views(query, views), tuple(found)


class _Tracer:
    def __init__(self, tables: Sequence[NoisyTable]) -> None:
        numbers = itertools.count()
        self.known = {
            table.name: Relation(
                {
                    each.field.name: released(next(numbers), additive=each.statistic.additive)
                    for each in table.outputs
                }
            )
            for table in tables
        }
        self._numbers = itertools.count(1)
        self._items: dict[str, list[tuple[Rows, Expr]]] = {}  # a column's item in each arm

    def relation(self, query: Expr) -> Relation:
        arms = [self._select(arm) for arm in _tree(query) if isinstance(arm, exp.Select)]
        merges = any(map(_merges_rows, _tree(query)))
        columns = {}
        for i, name in enumerate(_names(query)):
            if any(i in items for _, items, _ in arms):
                traces = [
                    (arm, items.get(i) or _exact_item(arm.query.expressions[i].unalias()))
                    for arm, items, _ in arms
                ]
                columns[name] = UNKNOWN if merges else self._column(traces)
        chosen = any(kept.chosen for *_, kept in arms) or (merges and bool(columns))
        sizes = frozenset(size for *_, kept in arms for size in kept.sizes)
        is_except = any(isinstance(node, exp.Except | exp.Intersect) for node in _tree(query))
        return Relation(columns, chosen or (is_except and bool(sizes)), sizes)

    def add(self, wanted: list[Expr]) -> None:
        """Put into their queries the columns that these read, and no others."""
        for sql in wanted:  # it grows
            for found in sql.find_all(exp.Column):
                for rows, item in self._items.pop(found.name, ()):
                    rows.append(found.name, item)
                    wanted.append(item)

    def _column(self, traces: list[tuple[Rows, Trace]]) -> Trace:
        if all(found == UNKNOWN for _, found in traces):
            return UNKNOWN
        name = f"trace#{next(self._numbers)}"
        self._items[name] = [(arm, found.sql) for arm, found in traces]
        size = max(found.size for _, found in traces)
        return or_unknown(column(name), size, additive=all(found.additive for _, found in traces))

    def _select(self, query: Expr) -> tuple[Rows, dict[int, Trace], Relation]:
        """What it reads, the traces of its noisy items, and how noise bears on its own rows."""
        rows = self._rows(query)
        kept, group = rows.kept(), query.args.get("group")
        if group and rows.is_noisy(group):
            kept = replace(kept, chosen=True)
        items = {}
        for i, item in enumerate(each.unalias() for each in query.expressions):
            gathers = isinstance(item, exp.Window) or is_aggregate(item)
            if not (rows.is_noisy(item) or ((gathers or _is_only_row(item)) and kept.is_unsure)):
                continue
            if gathers:
                items[i] = gathered(item, rows, kept)
            elif isinstance(item, exp.Case) and _is_only_row(item):
                items[i] = only_row(item, rows)
            elif group or item.find(exp.Query):
                items[i] = UNKNOWN
            else:
                items[i] = _of_one_row(item, rows)
        if (group and not group.find(exp.Column)) or _is_only_row(query.expressions[0].unalias()):
            kept = Relation()
        if query.args.get("limit") or query.args.get("offset"):
            by_noise = bool((order := query.args.get("order")) and rows.is_noisy(order))
            kept = replace(kept, chosen=kept.is_unsure or by_noise)
        return rows, items, kept

    def _rows(self, query: Expr) -> Rows:
        sources = {}
        for n, source in enumerate(sources_of(query)):
            if isinstance(source, exp.Table):
                found = Relation() if source.db else self.known.get(source.name, Relation())
                sources[source.alias] = found
            else:
                found = self.relation(source.this) if source.this else Relation()
                sources[source.alias or str(n)] = found
            if source.alias:
                self.known[source.alias] = sources[source.alias]
        return Rows(query, sources, self.known)


def _of_one_row(item: Expr, rows: Rows) -> Trace:
    found, grows = trace(item, rows), rows.is_joined or not isinstance(item, exp.Column)
    return rows.capped(found, rows.count()) if grows and found.size > _SHORT else found


def _exact_item(item: Expr) -> Trace:
    """For an arm of a union that has no noise where another has."""
    gathers = any(isinstance(n, exp.Window | exp.Query) or is_aggregate(n) for n in item.walk())
    return UNKNOWN if gathers else exact(item)


def _is_only_row(item: Expr) -> bool:
    return isinstance(item, exp.Case) and called(item.args["ifs"][0].args["true"]) == "any_value"


def _merges_rows(query: Expr) -> bool:
    return bool(query.args.get("distinct")) or isinstance(query, exp.Except | exp.Intersect)


def _tree(query: Expr) -> list[Expr]:
    if not isinstance(query, exp.SetOperation):
        return [query]
    return [query, *_tree(query.this), *_tree(query.expression)]


def _names(query: Expr) -> list[str]:
    first = next(node for node in _tree(query) if not isinstance(node, exp.SetOperation))
    return [item.alias_or_name for item in first.expressions]
