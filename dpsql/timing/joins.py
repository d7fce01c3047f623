"""How many rows the joins of one SELECT give, if no filter on private rows drops any."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dpsql.sql.trees import Expr, find_all
from dpsql.sql.types import fold
from dpsql.timing.scope import Condition, Item

# Nothing public says how often joins that pair a person's rows with each other repeat a row.
USUAL_MATCHES = 16


@dataclass(frozen=True)
class Step:
    """One item is joined to those before it."""

    alias: str
    keys: int  # the equalities that it is joined by
    rows: float  # after it
    is_guess: bool


def order(items: Mapping[str, Item], conditions: Sequence[Condition]) -> list[Step]:
    """From the largest private item, unless another order gives fewer rows and needs no guess.

    lineitem (6 million rows)  →  orders, by its key (the same)  →  digits, by nothing (60 million)
    """
    largest = sorted(items, key=lambda alias: -items[alias].relation.rows)
    private = [a for a in largest if items[a].relation.is_private and not items[a].at_most_one]
    first, *others = private or largest[:1]
    best = list(_from(first, items, conditions))
    for other in others if best[-1].rows > best[0].rows else ():
        steps = list(_from(other, items, conditions))
        if steps[-1].rows < best[-1].rows and not any(step.is_guess for step in steps):
            best = steps
    return best


def _from(first: str, items: Mapping[str, Item], conditions: Sequence[Condition]) -> Iterator[Step]:
    """Each step takes the item that repeats rows least."""
    joined, rows = {first}, items[first].relation.rows
    yield Step(first, 0, rows, is_guess=False)
    while keys := {a: _keys(a, joined, conditions) for a in items if a not in joined}:
        near = [alias for alias in keys if keys[alias]] or list(keys)
        known = {a: _fan_out(a, items[a], keys[a], conditions) for a in near}
        alias = min(near, key=lambda alias: known[alias] or USUAL_MATCHES)
        relation, fan_out = items[alias].relation, known[alias]
        rows *= fan_out or min(USUAL_MATCHES, relation.rows)
        if relation.is_private and not items[alias].at_most_one:  # an outer join keeps them all
            rows = max(rows, relation.rows)
        joined.add(alias)
        yield Step(alias, len(keys[alias]), rows, is_guess=not fan_out)


def _keys(alias: str, joined: set[str], conditions: Sequence[Condition]) -> list[Expr]:
    """The item's expressions that must equal something of the items that are joined already."""
    pairs = (pair for each in conditions if each.sides for pair in (each.sides, each.sides[::-1]))
    found = (
        key for (key, own), (_, other) in pairs if own == {alias} and other and other <= joined
    )
    return list(dict.fromkeys(found))


def _fan_out(
    alias: str, item: Item, keys: list[Expr], conditions: Sequence[Condition]
) -> float | None:
    """The most of the item's rows that one row matches, if that is public."""
    relation = item.relation
    names = {fold(column.name) for key in keys for column in find_all(key, exp.Column)}
    if item.at_most_one or any(key <= names for key in relation.keys):
        return 1
    if relation.count is None:
        return relation.matches if keys or relation.is_private else max(1, relation.rows)
    if keys and relation.count(item.tree, keys, ()) <= 1:  # most queries share this answer
        return 1
    filters = [c.test.tree for c in conditions if c.aliases == {alias} and not c.test.queries]
    return max(1, relation.count(item.tree, keys, filters))
