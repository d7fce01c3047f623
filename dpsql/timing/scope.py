"""The items of one SELECT, and what is known of their columns."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dpsql.sql.trees import Expr, find_all
from dpsql.sql.types import fold
from dpsql.timing.expressions import Cost, Expression, cost
from dpsql.timing.relations import Column, Relation

Place = tuple[str, str]  # an item's alias and a column's folded name

_UNKNOWN = Column(math.inf)


@dataclass(frozen=True)
class Item:
    """An item of FROM."""

    tree: Expr
    relation: Relation
    at_most_one: bool = False  # the kind of its join matches one row at most


@dataclass(frozen=True)
class Condition:
    test: Expression
    aliases: frozenset[str]  # of the items that it reads
    sides: tuple[tuple[Expr, frozenset[str]], ...]  # of an equality, each with its own


class Scope:
    def __init__(self, items: Mapping[str, Item], outer: Mapping[str, Item]) -> None:
        self.items, self.visible = items, {**outer, **items}
        self._costs: dict[Expression, Cost] = {}
        self._columns = {
            (alias, name): column
            for alias, item in items.items()
            for name, column in item.relation.columns.items()
        }

    def column(self, column: exp.Column) -> Column:
        return self._columns.get(self._place(column)) or _UNKNOWN

    def places(self, columns: Iterable[exp.Column]) -> set[Place]:
        """Of those that belong to the items here."""
        return {place for place in map(self._place, columns) if place[0] in self.items}

    def expanded(self, selected: Sequence[Expression]) -> list[Expression]:
        """With every column in place of a star."""
        found = [each for each in selected if not each.tree.is_star]
        if len(found) < len(selected):
            found += (Expression(exp.column(name, alias)) for alias, name in self._columns)
        return found

    def cost(self, each: Expression) -> Cost:
        if each not in self._costs:
            self._costs[each] = cost(each.tree, self.column)
        return self._costs[each]

    def describe(self, each: Expression, rows: float) -> Column:
        """An expression has no more values than the columns that it reads have together."""
        read = (self._columns.get(at, _UNKNOWN).distinct for at in self.places(each.read))
        distinct = rows if each.calls or each.sorts or each.queries else min(rows, math.prod(read))
        return Column(distinct, self.cost(each).width, self.cost(each).is_zoned)

    def result(
        self, selected: Iterable[Expression], rows: float, keys: Iterable[set[Place]]
    ) -> Relation:
        """The relation that has these columns, and those of these keys that it passes on whole."""
        columns, names = dict[str, Column](), dict[Place, str]()
        for each in selected:
            columns[name := fold(each.tree.alias_or_name)] = self.describe(each, rows)
            if isinstance(value := each.tree.unalias(), exp.Column):
                names[self._place(value)] = name
        whole = (frozenset(names[at] for at in key) for key in keys if key <= names.keys())
        is_private = any(item.relation.is_private for item in self.items.values())
        return Relation(rows, columns, tuple(whole), is_private=is_private)

    def condition(self, test: Expression) -> Condition:
        def aliases(columns: list[exp.Column]) -> frozenset[str]:
            return frozenset(alias for alias, _ in self.places(columns))

        tree = test.tree
        parts = (tree.left, tree.right) if isinstance(tree, exp.EQ | exp.NullSafeEQ) else ()
        sides = tuple((side, aliases(find_all(side, exp.Column))) for side in parts)
        return Condition(test, aliases(test.read), sides)

    def using(self) -> Iterator[Condition]:
        for alias, item in self.items.items():
            for name in shared_names(item.tree):
                same = exp.EQ(this=exp.column(name), expression=exp.column(name, alias))
                yield self.condition(Expression(same))

    def equate(self, conditions: Iterable[Condition]) -> None:
        """Of two columns that must be equal, each has no more values than the other."""
        for each in conditions:
            columns = [side for side, _ in each.sides if isinstance(side, exp.Column)]
            if len(columns) == 2:
                fewest = min(self.column(column).distinct for column in columns)
                for column in columns:
                    self._columns[self._place(column)] = replace(
                        self.column(column), distinct=fewest
                    )

    def _place(self, column: exp.Column) -> Place:
        name = fold(column.name)
        holders = (alias for alias in self.items if (alias, name) in self._columns)
        return column.table or next(holders, min(self.items)), name


def shared_names(item: Expr) -> list[str]:
    """The columns of the USING that it is joined by."""
    return [name.name for name in (item.parent and item.parent.args.get("using")) or ()]
