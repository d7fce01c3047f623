"""How many rows the joins of one SELECT give, if no filter on private rows drops any."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dpsql.sql.trees import Expr, find_all
from dpsql.sql.types import fold
from dpsql.timing.relations import Relation


@dataclass(frozen=True)
class Item:
    """An item of FROM."""

    tree: Expr
    relation: Relation
    at_most_one: bool = False  # the kind of its join matches one row at most


@dataclass(frozen=True)
class Condition:
    tree: Expr
    aliases: frozenset[str]  # of the items that it reads
    sides: tuple[tuple[Expr, frozenset[str]], ...] = ()  # of an equality, each with its own


@dataclass(frozen=True)
class Step:
    """One item is joined to those before it."""

    alias: str
    keys: int  # the equalities that it is joined by
    fan_out: float
    rows: float  # after it


def order(items: Mapping[str, Item], conditions: Sequence[Condition]) -> list[Step]:
    """The order with the fewest rows, of those that start from private ones.

        lineitem (6 million rows) → orders, by its key (× 1) → digits, by nothing (× 10)

    Every order bounds the same result, so the least of them does.
    """
    largest = sorted(items, key=lambda alias: -items[alias].relation.rows)
    best: list[Step] = []
    for first in [alias for alias in largest if items[alias].relation.is_private] or largest[:1]:
        steps = list(_from(first, items, conditions))
        best = steps if not best or steps[-1].rows < best[-1].rows else best
        if steps[-1].rows == steps[0].rows:
            break
    return best


def _from(first: str, items: Mapping[str, Item], conditions: Sequence[Condition]) -> Iterator[Step]:
    joined, rows = {first}, items[first].relation.rows
    yield Step(first, 0, 1, rows)
    while keys := {a: _keys(a, joined, conditions) for a in items if a not in joined}:
        near = [alias for alias in keys if keys[alias]] or list(keys)
        fan_outs = {a: _fan_out(a, items[a], keys[a], conditions) for a in near}
        alias = min(near, key=fan_outs.__getitem__)
        relation = items[alias].relation
        rows = max(rows * fan_outs[alias], relation.rows * relation.is_private)
        joined.add(alias)
        yield Step(alias, len(keys[alias]), fan_outs[alias], rows)


def _keys(alias: str, joined: set[str], conditions: Sequence[Condition]) -> list[Expr]:
    """The item's expressions that must equal something of the items that are joined already."""
    pairs = (pair for each in conditions if each.sides for pair in (each.sides, each.sides[::-1]))
    found = (
        key for (key, own), (_, other) in pairs if own == {alias} and other and other <= joined
    )
    return list(dict.fromkeys(found))


def _fan_out(alias: str, item: Item, keys: list[Expr], conditions: Sequence[Condition]) -> float:
    """The most of the item's rows that one row matches."""
    relation = item.relation
    names = {fold(column.name) for key in keys for column in find_all(key, exp.Column)}
    if item.at_most_one or any(key <= names for key in relation.keys):
        return 1
    if relation.count is None:
        return max(1, min(relation.rows, relation.matches) if keys else relation.rows)
    if keys and relation.count(item.tree, keys, ()) <= 1:  # most queries share this answer
        return 1
    filters = [c.tree for c in conditions if c.aliases == {alias} and not c.tree.find(exp.Query)]
    return max(1, relation.count(item.tree, keys, filters))
