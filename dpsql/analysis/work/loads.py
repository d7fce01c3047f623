"""The rows and the time that one person can cause in a rewritten query, its subqueries included."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlglot import exp

from dpsql.analysis.work.amounts import Amount, Product, terms_of, total
from dpsql.analysis.work.blocks import Block
from dpsql.analysis.work.counts import MAX_NANOSECONDS, MAX_ROWS, Counts, Limit
from dpsql.analysis.work.joins import Joined
from dpsql.analysis.work.sizes import CHEAP, Sizes
from dpsql.analysis.work.sources import arms
from dpsql.sql.trees import Expr
from dpsql.sql.views import unbound

_ROW = 20  # nanoseconds to hand a row on, or to hash or sort it
_COMPARISON = 2  # in a loop over the rows of a subquery


@dataclass(frozen=True)
class Load:
    rows: tuple[Amount, ...] = ()  # at each step
    nanoseconds: Amount = 0  # in all steps together


def together(loads: Iterable[Load]) -> Load:
    loads = list(loads)
    rows = tuple(rows for each in loads for rows in each.rows)
    return Load(rows, total(each.nanoseconds for each in loads))


def limits(load: Load, counts: Counts, nanoseconds: float = MAX_NANOSECONDS) -> list[Limit]:
    """Those that a person could pass. With none, nobody's rows need be counted."""
    found = [_limit(rows, MAX_ROWS, counts) for rows in load.rows]
    found.append(_limit(load.nanoseconds, nanoseconds, counts))
    return [limit for limit in found if limit.terms]


def _limit(amount: Amount, most: float, counts: Counts) -> Limit:
    """Work in proportion to a person's stored rows is let through, as long as many would fit."""
    found: dict[Product, float] = {}
    terms, let_through = terms_of(amount), 0.0
    for value, term in sorted((factor * counts.value(p), p) for p, factor in terms.items()):
        if let_through + value <= most and counts.power(term) < 2:
            let_through += value
            continue
        unknown = counts.to_measure(term)
        if any(counts[n].is_private for n in unknown):
            found[unknown] = found.get(unknown, 0) + terms[term]
    return Limit(found, most)


class Loads:
    """A `naive` engine runs a correlated subquery anew for each row, unless it is an EXISTS."""

    def __init__(self, sizes: Sizes, *, naive: bool) -> None:
        self._sizes, self._naive = sizes, naive
        # Of subqueries that are run to count their rows, so are bounded first. Inner ones first.
        self.apart: list[Load] = []

    def of(self, query: Expr, times: Amount = 1) -> Load:
        """Of a query that is run so many times for one person."""
        return together(self._of_select(self._sizes.block(each), times) for each in arms(query))

    def _of_select(self, block: Block, times: Amount) -> Load:
        sizes, outer = self._sizes, True
        if self._runs_once(block):
            if sizes.private(block.select):
                times, outer = 1, False
            elif (cost := self._cost_of_scan(block)) is not None:
                return Load((), cost)
        joins = sizes.joins(block, outer=outer)
        joined = joins.best()
        rows = times * joined.rows * len(block.groups or [()])
        steps = (rows, *(times * each for each in joins.partial(joined)))
        early = {id(each): item for item in block.items for each in block.filters(item)}
        each_row: list[Amount] = [_ROW * len(block.items)]
        loads = list(self._of_items(block, joined, times))
        for tree in self._expressions(block):
            cost, item = sizes.costs.of(tree), early.get(id(tree))
            if item and sizes.private(item.node) and not item.free:
                loads.append(Load((), cost * sizes.size(block, item, filtered=False)))
            elif item and not item.free and any(tree is e for e in sizes.filters(block, item)):
                loads.append(Load((), cost))
            else:
                each_row.append(cost)
                loads += self._of_subqueries(tree, times * joined.rows)
        return together([Load(steps, rows * total(each_row)), *loads])

    def _of_items(self, block: Block, joined: Joined, times: Amount) -> Iterator[Load]:
        sizes = self._sizes
        for item in block.items:
            if not isinstance(item.node, exp.Subquery):
                continue
            if item.free:
                is_lateral = any(column.text("table") in block.by_alias for column in item.free)
                runs = joined.before[item] if is_lateral else 1
                yield self.of(item.node.this, times * runs)
            elif sizes.private(item.node):
                load = self.of(item.node.this)
                if sizes.is_counted(item) and limits(load, sizes.counts):
                    self.apart.append(load)
                else:
                    yield load

    def _of_subqueries(self, tree: Expr, rows: Amount) -> Iterator[Load]:
        """EXISTS and ANY, for each of so many rows."""
        for node in tree.dfs(prune=lambda each: isinstance(each, exp.Query)):
            if not isinstance(node, exp.Query):
                continue
            if unbound(node):
                yield self.of(node, rows)
            elif self._sizes.private(node):
                yield self.of(node)
            if isinstance(test := node.parent, exp.Any) and not isinstance(test.parent, exp.EQ):
                yield Load((), rows * self._sizes.rows(arms(node)[0]) * _COMPARISON)

    def _cost_of_scan(self, block: Block) -> Amount | None:
        """Of one row, if a public table is only read, as it would be for a join."""
        trees = self._expressions(block)
        cost = total(map(self._sizes.costs.of, trees))
        is_plain = not any(tree.find(exp.Query, exp.Window) for tree in trees)
        return cost if is_plain and self._sizes.counts.most(cost) <= CHEAP else None

    def _runs_once(self, block: Block) -> bool:
        """Whether the engine finds the rows for all enclosing rows at once, by a hash join."""
        if not (items := block.looked_up):
            return False
        if self._naive and not isinstance(block.select.parent, exp.Exists):
            return False
        if len(block.items) == 1:
            return True
        return all(self._sizes.private(item.node) for item in items)

    def _expressions(self, block: Block) -> list[Expr]:
        select = block.select
        clauses = (select.args.get(name) for name in ("group", "having", "qualify", "order"))
        return [*select.expressions, *(c for c, _ in block.conditions), *filter(None, clauses)]
