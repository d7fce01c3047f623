"""The most rows that a FROM clause has for one person.

    events a JOIN events b USING (id, day), hours   →   a × (the most of b on one day) × 24

Its items are taken in turn, each with the most rows that can match one row of those before it, as
in elastic sensitivity (Johnson, Near and Song, arXiv 1706.09479). Every order gives a bound, so the
best of a few is taken. Conditions other than equalities are not counted on to remove any pair,
since the engine has to try them all.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dpsql.analysis.work.amounts import Amount, product
from dpsql.analysis.work.blocks import Block, Item
from dpsql.sql.trees import Expr

_MAX_FIRSTS = 6  # items that are tried as the first
_MAX_SUBSETS_OF = 5  # private items, past which their keys are not counted on

Fixed = frozenset[Expr]  # expressions that have one value in all the rows that are counted


@dataclass(frozen=True)
class Joined:
    rows: Amount
    before: Mapping[Item, Amount]  # the rows that each item is joined to
    factors: Mapping[Item, Amount]  # the most of its own that match one of those


@dataclass(frozen=True)
class Joins:
    """Of one SELECT. Unless the `outer` row is given, they are for all enclosing rows together."""

    block: Block
    private: Collection[Item]
    size: Callable[[Item, Sequence[Expr], Sequence[Expr]], Amount]  # by matched and fixed keys
    most: Callable[[Amount], float]
    fixed: Fixed
    outer: bool

    def best(self, items: Sequence[Item] = ()) -> Joined:
        items = items or self.block.items
        firsts: Sequence[Item | None] = self._movable(items)[:_MAX_FIRSTS]
        orders = (self._in_turn(items, first) for first in firsts or [None])
        return min(orders, key=lambda each: self.most(each.rows))

    def partial(self, whole: Joined) -> Iterator[Amount]:
        """The rows after each other choice of the private items that an engine may join first.

        Two items that each share a key with a third may share only the person with each other.
        """
        movable, factors = self._movable(self.block.items), whole.factors
        public = product(factors[item] for item in factors if item not in self.private)
        many = [item for item in movable if self.most(factors[item]) > 1]
        if len(many) + (self.most(public) > 1) < 2:
            return
        if len(movable) > _MAX_SUBSETS_OF:
            yield public * product(self.size(item, (), ()) for item in many)
            return
        for size in range(1, len(movable)):
            for some in itertools.combinations(movable, size):
                if self._are_linked(some):
                    yield public * self.best(some).rows

    def _movable(self, items: Sequence[Item]) -> list[Item]:
        """The private items that can be joined in any order."""
        free = (item for item in items if item in self.private and not self.block.needs(item))
        return [] if self.block.is_full else list(free)

    def _in_turn(self, items: Sequence[Item], first: Item | None) -> Joined:
        rows: Amount = 1
        before: dict[Item, Amount] = {}
        factors: dict[Item, Amount] = {}
        through = first.outer if first else None
        while pending := [item for item in items if item not in factors]:
            if self.block.is_full and not first:
                pending = pending[:1]
            item, factor = self._next(
                [first] if first and not factors else pending, factors, through
            )
            before[item], rows = rows, rows * factor
            if item.outer and not through:
                rows = self._outer(item, rows, before)
            factors[item] = factor
        return Joined(rows, before, factors)

    def _next(
        self, pending: Sequence[Item], done: Collection[Item], through: exp.Join | None
    ) -> tuple[Item, Amount]:
        """The least of the items that an equality leads to, and a private one if there is any."""
        reached = {item.alias for item in done}
        ready = [item for item in pending if self.block.needs(item) <= reached] or pending
        keys = {item: self._matched(item, reached, through) for item in ready}
        near = [item for item in ready if keys[item]] or ready
        sizes: dict[Item, Amount] = {}
        for item in [item for item in near if item in self.private] or near:
            sizes[item] = self.size(item, keys[item], self._fixed(item))
            if self.most(sizes[item]) <= 1:
                break
        return min(sizes.items(), key=lambda pair: self.most(pair[1]))

    def _outer(self, item: Item, rows: Amount, before: Mapping[Item, Amount]) -> Amount:
        """After an outer join. Its matches may be fewer when counted from the item's side."""
        assert item.outer is not None
        if item in self.private and not item.free and self.most(rows) > self.most(before[item]):
            backward = before[item] + self._in_turn(list(before), item).rows
            rows = min(rows, backward, key=self.most)
        if item.outer.side != "FULL":
            return rows
        # The item's rows that match nothing are kept, beside all that precedes the whole join.
        times = next((n for other, n in before.items() if other.node is item.outer.parent), 1)
        return rows + times * self.size(item, (), ())

    def _are_linked(self, items: Sequence[Item]) -> bool:
        reached, pending = {items[0].alias}, list(items[1:])
        while near := [item for item in pending if self._matched(item, reached, None)]:
            reached |= {item.alias for item in near}
            pending = [item for item in pending if item not in near]
        return not pending

    def _matched(
        self, item: Item, reached: Collection[str], through: exp.Join | None
    ) -> list[Expr]:
        """The item's keys that must equal a value of the `reached` items or the enclosing row."""
        block, equal = self.block, self.block.equal(item.outer, through)

        def is_known(value: Expr) -> bool:
            tables = block.tables(value)
            return all(t in reached or (self.outer and t not in block.by_alias) for t in tables)

        return [key for key in block.keys(item) if any(map(is_known, equal.of(key)))]

    def _fixed(self, item: Item) -> list[Expr]:
        """The item's expressions that are fixed, or equal to one that is."""
        if self.block.is_padded(item):  # any number of rows could be padded alike
            return []
        equal = (other for each in self.fixed for other in self.block.equal().of(each))
        return sorted({each for each in equal if self.block.is_of(item, each)}, key=str)
