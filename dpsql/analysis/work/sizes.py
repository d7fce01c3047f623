"""The most rows that one person can have in each table and subquery of a rewritten query."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation
from dpsql.analysis.relations import PERSON
from dpsql.analysis.rows.workspace import Workspace
from dpsql.analysis.work.amounts import Amount, total
from dpsql.analysis.work.blocks import Block, Item, is_scalar
from dpsql.analysis.work.costs import Costs
from dpsql.analysis.work.counts import MANY_ROWS, MAX_NANOSECONDS, MAX_ROWS, Count, Counts
from dpsql.analysis.work.failures import Failures
from dpsql.analysis.work.joins import Fixed, Joins
from dpsql.analysis.work.sources import Sources, arms
from dpsql.analysis.work.tables import Tables, alone
from dpsql.policy.model import OneRowPerPerson
from dpsql.sql.trees import Expr, columns_in, template
from dpsql.sql.views import is_serial

CHEAP = MAX_NANOSECONDS / MANY_ROWS  # what may be computed on a row before anybody is left out


class Sizes:
    def __init__(
        self, query: Expr, work: Workspace, noisy: Mapping[str, Aggregation], *, naive: bool
    ) -> None:
        self.counts, self.sources = Counts(), Sources(query, work.views)
        self._query, self._work, self._tables = query, work, Tables(work, noisy)
        self.failures = Failures(self.sources, self._tables)
        self.costs = Costs(self.sources, self._gathered, self.failures.can_fail, naive=naive)
        self._blocks: dict[int, Block] = {}
        self._rows: dict[object, Amount] = {}
        self._private: dict[int, bool] = {}
        self._filters: dict[Item, list[Expr]] = {}

    def block(self, select: Expr) -> Block:
        if id(select) not in self._blocks:
            self._blocks[id(select)] = Block(select, in_view=select.root() is not self._query)
        return self._blocks[id(select)]

    def private(self, node: Expr) -> bool:
        """Whether a query or an item of FROM reads a private table."""
        if id(node) not in self._private:
            own = alone(node) if isinstance(node, exp.Table) else node
            inner = node.this if isinstance(node, exp.Subquery) else own
            self._private[id(node)] = self._work.reads_private(inner)
        return self._private[id(node)]

    def rows(self, query: Expr, fixed: frozenset[str] = frozenset()) -> Amount:
        """A query's rows that agree in the named columns, for one row of any enclosing query."""
        if (key := (id(query), fixed)) not in self._rows:
            names = [each.output_name for each in arms(query)[0].expressions]
            self._rows[key] = self._combined(query, {i for i, n in enumerate(names) if n in fixed})
        return self._rows[key]

    def joins(self, block: Block, fixed: Fixed = frozenset(), *, outer: bool = True) -> Joins:
        private = {item for item in block.items if self.private(item.node)}
        return Joins(block, private, partial(self.size, block), self.counts.most, fixed, outer)

    def size(
        self,
        block: Block,
        item: Item,
        matched: Sequence[Expr] = (),
        fixed: Sequence[Expr] = (),
        *,
        filtered: bool = True,
    ) -> Amount:
        """An item's rows that agree on some keys. Those that are `matched` cannot be NULL."""
        node, is_private = item.node, self.private(item.node)
        every = list(dict.fromkeys([*matched, *fixed]))
        keys = [k for k in every if self._is_cheap(k) and not self._is_settled(k, block)]
        filters = self.filters(block, item) if filtered else []
        present = [template("NOT $key IS NULL", key=key) for key in keys if key in matched]

        def count(least: float, most: float, is_open: bool, trusts: tuple[str, ...]) -> Amount:
            which = node, tuple(keys), (*filters, *present), is_private
            return self.counts.variable(Count(*which, least, most, is_open, trusts))

        if (entry := self._tables.entry(node)) and is_private:
            if entry.table.privacy_unit == OneRowPerPerson():
                return 1
            if declared := self._tables.declared(entry, keys):
                return count(1, declared, False, (entry.table.name,))
            return count(1, MANY_ROWS, True, ())
        query = self.sources.query_of(node)
        if isinstance(node, exp.Table) and not is_private and self._is_public(node):
            if query and self.block(arms(query)[0]).groups == [[]] and len(arms(query)) == 1:
                return 1
            if keys and self._tables.matches(node, keys, present) == 1:  # many queries ask this
                return 1
            return self._tables.matches(node, keys, [*filters, *present])
        if query:
            names = frozenset(key.name for key in every if isinstance(key, exp.Column))
            rows = self.rows(query, names)
        else:
            rows = self._tables.noisy(node, every) or len(node.expressions) or 1  # or VALUES
        least, most = self.counts.least(rows), self.counts.most(rows)
        if most > 1 and not block.in_view and isinstance(node, exp.Table):
            return count(least, most, False, ())  # it is handed to the engine, which can count it
        if most > 1 and self.is_counted(item):
            is_open, trusts = self.counts.degree(rows) > 0, self.counts.trusts(rows)
            return count(least, min(most, MAX_ROWS), is_open, trusts)
        return rows

    def is_counted(self, item: Item) -> bool:
        """Whether a subquery's own rows are counted, rather than those that it is made from.

        That is tighter, and takes one more run of it, so it is not for one that only multiplies.
        """
        query = self.sources.query_of(item.node)
        if not query or item.free or not self.private(item.node):
            return False
        blocks = [self.block(select) for select in arms(query)]
        merges = any(block.groups is not None for block in blocks)
        is_small = self.counts.most(self.rows(query)) <= MANY_ROWS * 10
        return blocks[0].person is not None and (merges or is_small)

    def filters(self, block: Block, item: Item) -> list[Expr]:
        """Those of an item's own conditions that are cheap enough to count its rows by."""
        if item not in self._filters:
            found = self._filters[item] = list[Expr]()
            spent = 0.0
            for each in block.filters(item):
                if spent + (cost := self.counts.most(self.costs.of(each))) <= CHEAP:
                    spent += cost
                    found.append(each)
        return self._filters[item]

    def _is_cheap(self, key: Expr) -> bool:
        return isinstance(key, exp.Column) or self.counts.most(self.costs.of(key)) <= CHEAP

    def _is_public(self, table: exp.Table) -> bool:
        return bool(table.db) or self._work.is_public(exp.table_(table.name))

    def _combined(self, query: Expr, places: Collection[int]) -> Amount:
        if isinstance(query, exp.SetOperation):
            sides = [query.this, *[query.expression] * isinstance(query, exp.Union)]
            return total(self._combined(side, places) for side in sides)
        block = self.block(query)
        fixed = block.selected(places)

        def groups(keys: Sequence[Expr]) -> Amount:
            if all(self._is_settled(key, block, fixed, outer=True) for key in keys):
                return 1
            return self.joins(block, fixed.intersection(keys)).best().rows

        if block.groups is None:
            rows = self.joins(block, fixed).best().rows
        else:
            rows = total(map(groups, block.groups))
        limit = query.args.get("limit")
        most = max(1, int(limit.expression.name)) if limit else None
        return most if most and most < self.counts.most(rows) else rows

    def _is_settled(
        self, tree: Expr, block: Block, fixed: Fixed = frozenset(), *, outer: bool = False
    ) -> bool:
        """Whether one person's rows all have the same value of it."""
        if tree in fixed or tree == block.person or is_serial(tree):
            return True
        if not isinstance(tree, exp.Column):
            parts = columns_in([tree])
            return is_scalar(tree) and all(
                self._is_settled(part, block, fixed, outer=outer) for part in parts
            )
        if not (item := block.by_alias.get(tree.table or block.items[0].alias)):
            return outer
        if block.is_padded(item):
            return False
        if any(other in fixed for other in block.equal().of(tree)):
            return True
        if entry := self._tables.entry(item.node):
            return self._tables.is_the_persons(entry, tree)
        if tree.name == PERSON:
            return True
        found = self.sources.selected(item.node, tree.name)
        homes = [self.block(select) for each in found if (select := each.parent_select)]
        # Each side of a union could have a constant of its own.
        is_plain = len(found) == 1 or all(isinstance(each, exp.Column) for each in found)
        return (
            bool(self.private(item.node) and found and is_plain)
            and all(len(home.groups or ()) < 2 for home in homes)
            and all(map(self._is_settled, found, homes))
        )

    def _gathered(self, node: Expr) -> Amount:
        """The most rows in the group of an aggregate, or the partition of a window."""
        assert node.parent_select is not None
        block = self.block(node.parent_select)
        if isinstance(node, exp.Window):
            keys = node.args.get("partition_by") or ()
        else:
            keys = set.intersection(*map(set, block.groups or [[]]))
        return self.joins(block, frozenset(keys)).best().rows
