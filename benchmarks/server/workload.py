"""The queries of a run, and budgets that are a little too small for them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from benchmarks.server.records import Amount, Budgets, Query, added

ANALYSTS = ("ada", "ben", "cy", "dee", "eve")
_EPSILONS = (0.1, 0.3, 0.7)  # whose sums as floats would drift


@dataclass(frozen=True)
class Kind:
    name: str
    sql: str  # with a place for a number, so that no query is asked twice
    delta: float = 0.0


KINDS = (
    Kind("count", "SELECT COUNT(*) FROM events WHERE value > {}"),
    Kind("mean", "SELECT AVG(value) FROM events WHERE value > {}"),
    Kind("declared groups", "SELECT key, COUNT(*) FROM events WHERE value > {} GROUP BY key"),
    Kind(
        "groups found with δ",
        "SELECT ROUND(value, -2) AS band, COUNT(*) FROM events WHERE value > {} GROUP BY band",
        delta=1e-7,
    ),
)


def queries(count: int) -> list[Query]:
    """The three lists have coprime lengths, so every analyst asks every kind at every ε."""
    turns = zip(range(count), *map(itertools.cycle, (ANALYSTS, KINDS, _EPSILONS)), strict=False)
    return [
        Query(analyst, f"query-{i}", kind.sql.format(i / 1000), Amount.of(epsilon, kind.delta))
        for i, analyst, kind, epsilon in turns
    ]


def budgets(asked: Sequence[Query], own_share: Fraction, total_share: Fraction) -> Budgets:
    """One analyst has only `own_share` of the ε they need, and one of the δ. The rest have enough.

    The total has `total_share` of the ε that all can then spend. Both shares must be short
    decimals, as a policy cannot state other amounts exactly.
    """
    short_of_epsilon, short_of_delta, *_ = ANALYSTS
    own = {name: added(q.price for q in asked if q.analyst == name) for name in ANALYSTS}
    needed = own[short_of_epsilon]
    own[short_of_epsilon] = replace(needed, epsilon=needed.epsilon * own_share)
    needed = own[short_of_delta]
    own[short_of_delta] = replace(needed, delta=needed.delta * own_share)
    with_delta = added(q.price for q in asked if q.analyst == short_of_delta and q.price.delta)
    everyone = added(own.values())
    spendable = everyone.epsilon - with_delta.epsilon * (1 - own_share)
    return Budgets(replace(everyone, epsilon=spendable * total_share), own)
