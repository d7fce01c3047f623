"""Upper bounds that may depend on how many rows a person has.

A join of a person's orders with their events has `orders × events` rows. Such unknown counts are
the variables of a polynomial. Each is at least 1, and no coefficient is negative.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

Product = tuple[int, ...]  # the numbers of some counts, in order, and repeated for a power


@dataclass(frozen=True)
class Polynomial:
    terms: Mapping[Product, float]

    def __add__(self, other: "Amount") -> "Polynomial":
        total = dict(self.terms)
        for product, factor in terms_of(other).items():
            total[product] = total.get(product, 0) + factor
        return Polynomial(total)

    def __mul__(self, other: "Amount") -> "Polynomial":
        total: dict[Product, float] = {}
        for ours, first in self.terms.items():
            for theirs, second in terms_of(other).items():
                product = tuple(sorted(ours + theirs))
                total[product] = total.get(product, 0) + first * second
        return Polynomial(total)

    __radd__, __rmul__ = __add__, __mul__


Amount = float | Polynomial


def terms_of(amount: Amount) -> Mapping[Product, float]:
    return amount.terms if isinstance(amount, Polynomial) else {(): amount} if amount else {}


def total(amounts: Iterable[Amount]) -> Amount:
    found: Amount = 0
    for amount in amounts:
        found = found + amount
    return found


def largest(amounts: Iterable[Amount]) -> Amount:
    """No less than any of them, whatever the counts are."""
    found: dict[Product, float] = {}
    for amount in amounts:
        for product, factor in terms_of(amount).items():
            found[product] = max(found.get(product, 0), factor)
    return Polynomial(found) if any(found) else found.get((), 0)


def evaluated(amount: Amount, count: float = 1) -> float:
    """Its value if every count is the same."""
    return sum(factor * count ** len(product) for product, factor in terms_of(amount).items())
