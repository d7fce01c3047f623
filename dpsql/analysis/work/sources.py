"""Find what the columns of a rewritten query are made of, through subqueries, steps and views."""

from sqlglot import exp

from dpsql.sql.trees import Expr, conjuncts, find_all
from dpsql.sql.views import Views

# A part of a FROM clause, with the innermost outer join that brings it in, if any does.
Placed = tuple[Expr, exp.Join | None]


def from_clause(select: Expr) -> tuple[list[Placed], list[Placed]]:
    """Its tables and subqueries, and its ON conditions. Joins in parentheses are written out."""
    items: list[Placed] = []
    conditions: list[Placed] = []

    def read(item: Expr, outer: exp.Join | None) -> None:
        if isinstance(item, exp.Subquery) and not item.alias and _is_join(item.this):
            read(item.this, outer)
        else:
            items.append((item, outer))
        read_joins(item, outer)

    def read_joins(node: Expr, outer: exp.Join | None) -> None:
        for join in node.args.get("joins") or ():
            read(join.this, own := join if join.side else outer)
            conditions.extend((each, own) for each in conjuncts(join.args.get("on")))

    if clause := select.args.get("from_"):
        read(clause.this, None)
        read_joins(select, None)
    return items, conditions


def _is_join(node: Expr) -> bool:
    return isinstance(node, exp.Table | exp.Subquery) and bool(node.args.get("joins"))


def arms(query: Expr) -> list[Expr]:
    """The SELECTs of a set operation, or the query itself."""
    if isinstance(query, exp.SetOperation):
        return arms(query.this) + arms(query.expression)
    return arms(query.this) if isinstance(query, exp.Subquery) else [query]


class Sources:
    """Of one query. Trees are told apart by identity, so none may change while this is in use."""

    def __init__(self, query: Expr, views: Views) -> None:
        self._named = {**views, **{step.alias: step.this for step in find_all(query, exp.CTE)}}
        self._items: dict[int, dict[str, Expr]] = {}
        self._places: dict[int, dict[str, int]] = {}

    def query_of(self, item: Expr) -> Expr | None:
        """What an item of FROM reads, unless that is a stored, noisy or written-out table."""
        if isinstance(item, exp.Table):
            return None if item.db else self._named.get(item.name)
        return item.this if isinstance(item, exp.Subquery | exp.Lateral) else None

    def definitions(self, column: Expr) -> list[Expr]:
        """The expressions that a column is a copy of. A stored one has none."""
        return [e for item in self._homes(column) for e in self.selected(item, column.name)]

    def item(self, column: Expr) -> Expr | None:
        """The item of FROM that a column is of, if that is plain."""
        return homes[0] if len(homes := self._homes(column)) == 1 else None

    def selected(self, item: Expr, name: str) -> list[Expr]:
        """The expressions that give a column of an item of FROM."""
        if isinstance(item, exp.Values):
            return [value for row in item.expressions for value in row.expressions]
        if (query := self.query_of(item)) is None:
            return []
        first, *_ = selects = arms(query)
        if id(first) not in self._places:
            self._places[id(first)] = {e.output_name: i for i, e in enumerate(first.expressions)}
        if (place := self._places[id(first)].get(name)) is not None:
            return [e.unalias() for each in selects for e in each.expressions[place : place + 1]]
        starred = (each for each in selects if any(e.is_star for e in each.expressions))
        inner = (inner for each in starred for inner in self._items_of(each).values())
        return [found for each in inner for found in self.selected(each, name)]

    def _homes(self, column: Expr) -> list[Expr]:
        select, table = column.parent_select, column.text("table")
        while select:
            items = self._items_of(select)
            if not table:
                return list(items.values())
            if table in items:
                return [items[table]]
            select = select.parent_select
        return []

    def _items_of(self, select: Expr) -> dict[str, Expr]:
        if id(select) not in self._items:
            items, _ = from_clause(select)
            self._items[id(select)] = {item.alias_or_name: item for item, _ in items}
        return self._items[id(select)]
