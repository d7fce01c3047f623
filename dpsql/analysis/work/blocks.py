"""One SELECT of a rewritten query, taken apart into what decides how many rows it has."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from dpsql.analysis.relations import PERSON
from dpsql.analysis.syntax.calls import is_aggregate
from dpsql.analysis.values.equalities import Classes
from dpsql.analysis.work.sources import Placed, from_clause
from dpsql.sql.trees import Expr, conjuncts, find_all, is_constant, nodes
from dpsql.sql.views import unbound


@dataclass(frozen=True, eq=False)
class Item:
    """A table or a subquery in FROM."""

    node: Expr
    alias: str
    outer: exp.Join | None  # the outer join that brings it in
    free: tuple[Expr, ...]  # the columns that it takes from outside


class Block:
    """One that is `in_view` reads only public and noisy tables, before any private row is read."""

    def __init__(self, select: Expr, *, in_view: bool) -> None:
        self.select, self.in_view = select, in_view
        placed, self.conditions = from_clause(select)
        self.items = [
            Item(node, node.alias_or_name or f"#{i}", outer, tuple(_free(node)))
            for i, (node, outer) in enumerate(placed)
        ]
        self.by_alias = {item.alias: item for item in self.items}
        where = select.args.get("where")
        self.conditions += [(each, None) for each in conjuncts(where and where.this)]
        self.is_full = any(item.outer and item.outer.side == "FULL" for item in self.items)
        self._tables: dict[Expr, frozenset[str]] = {}
        self._equal: dict[frozenset[int], Classes[Expr]] = {}

    def tables(self, tree: Expr) -> frozenset[str]:
        """The aliases that an expression reads. Only a view of one table leaves them unwritten."""
        if tree not in self._tables:
            columns = find_all(tree, exp.Column)
            self._tables[tree] = frozenset(each.table or self.items[0].alias for each in columns)
        return self._tables[tree]

    def is_of(self, item: Item, tree: Expr) -> bool:
        """Whether it is computed from one row of this item, and from nothing else."""
        return self.tables(tree) == {item.alias} and is_scalar(tree)

    def is_padded(self, item: Item) -> bool:
        return self.is_full or item.outer is not None

    def filters(self, item: Item) -> list[Expr]:
        """The conditions that an engine applies to an item's rows before it joins them."""
        own = (each for each, outer in self.conditions if outer is item.outer)
        return [] if self.is_full else [each for each in own if self.is_of(item, each)]

    def equal(self, *matched: exp.Join | None) -> Classes[Expr]:
        """The expressions that are equal in the rows for which these outer joins found a match."""
        if (joins := frozenset(map(id, (None, *matched)))) not in self._equal:
            holding = (each for each in self.conditions if id(each[1]) in joins)
            self._equal[joins] = Classes(self._equalities(holding))
        return self._equal[joins]

    def keys(self, item: Item) -> list[Expr]:
        """The item's expressions that are sides of equalities."""
        return self._keys[item]

    def needs(self, item: Item) -> frozenset[str]:
        """The items that it can only be joined after."""
        found = {column.text("table") for column in item.free} & self.by_alias.keys()
        if item.outer:
            before = self.items[
                : next(i for i, o in enumerate(self.items) if o.outer is item.outer)
            ]
            found |= {other.alias for other in before}
        return frozenset(found)

    def selected(self, places: Collection[int]) -> frozenset[Expr]:
        return frozenset(e.unalias() for i, e in enumerate(self.select.expressions) if i in places)

    @cached_property
    def person(self) -> Expr | None:
        return next((e.unalias() for e in self.select.expressions if e.output_name == PERSON), None)

    @cached_property
    def groups(self) -> list[list[Expr]] | None:
        """The keys of each grouping set, or None if rows are not merged."""
        items = [item.unalias() for item in self.select.expressions]
        if group := self.select.args.get("group"):
            sets = group.find(exp.GroupingSets)
            keys = [key for key in group.expressions if not isinstance(key, exp.Tuple)]
            return [list(each.expressions) for each in sets.expressions] if sets else [keys]
        own = (node for item in items for node in item.dfs(prune=_is_query))
        if any(isinstance(node, exp.AggFunc) or is_aggregate(node) for node in own):
            return [[]]
        return [items] if self.select.args.get("distinct") else None

    @cached_property
    def looked_up(self) -> list[Item] | None:
        """The items that enclosing rows match by equalities, if that is all that they do here."""
        free = set(unbound(self.select))
        pairs = self._equalities(each for each in self.conditions if each[1] is None)
        matched = [
            (theirs, self.by_alias[alias])
            for pair in pairs
            for theirs, ours in (pair, pair[::-1])
            for alias in self.tables(ours) & self.by_alias.keys()
            if theirs in free and self.is_of(self.by_alias[alias], ours)
        ]
        uses = sum(column in free for column in find_all(self.select, exp.Column))
        return [item for _, item in matched] if uses == len(matched) else None

    @cached_property
    def _keys(self) -> dict[Item, list[Expr]]:
        found: dict[Item, list[Expr]] = {item: [] for item in self.items}
        for side in dict.fromkeys(s for pair in self._equalities(self.conditions) for s in pair):
            for alias in self.tables(side) & self.by_alias.keys():
                if self.is_of(item := self.by_alias[alias], side):
                    found[item].append(side)
        return found

    def _equalities(self, conditions: Iterable[Placed]) -> list[tuple[Expr, Expr]]:
        """Not every engine can hash on IS NOT DISTINCT FROM, but none of them runs a view."""
        pairs = (
            (each.this, each.expression)
            for each, _ in conditions
            if isinstance(each, exp.EQ) or (isinstance(each, exp.NullSafeEQ) and self.in_view)
        )
        return [p for p in pairs if all(is_scalar(s) and not is_constant(s) for s in p)]


def is_scalar(tree: Expr) -> bool:
    """Whether it has no subquery, window or aggregate."""
    others = exp.Query | exp.Window | exp.AggFunc
    return not any(isinstance(node, others) or is_aggregate(node) for node in nodes(tree))


def _is_query(node: Expr) -> bool:
    return isinstance(node, exp.Query)


def _free(item: Expr) -> list[Expr]:
    return unbound(item.this) if isinstance(item, exp.Subquery) else []
