"""Upper bounds that may depend on how many rows a person has.

A join of a person's orders with their events has `orders × events` rows. Such unknown counts are
the variables of a polynomial. Each is at least 1, and no coefficient is negative.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from dpsql.analysis.refusal import refusal

MAX_TERMS = 2000

Product = tuple[int, ...]  # the numbers of some counts, in order, and repeated for a power


@dataclass(frozen=True)
class Polynomial:
    terms: Mapping[Product, float]

    def __add__(self, other: "Amount") -> "Polynomial":
        total = dict(self.terms)
        for counts, factor in terms_of(other).items():
            total[counts] = total.get(counts, 0) + factor
        return Polynomial(total)

    def __mul__(self, other: "Amount") -> "Polynomial":
        total: dict[Product, float] = {}
        for ours, first in self.terms.items():
            for theirs, second in terms_of(other).items():
                counts = tuple(sorted(ours + theirs))
                total[counts] = total.get(counts, 0) + first * second
            if len(total) > MAX_TERMS:
                reason = "this query joins too many unions for one person's work to be bounded"
                raise refusal(reason, hint="Aggregate each union before it is joined.")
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


def product(amounts: Iterable[Amount]) -> Amount:
    found: Amount = 1.0
    for amount in amounts:
        found = found * amount
    return found


def largest(amounts: Iterable[Amount]) -> Amount:
    """No less than any of them, whatever the counts are."""
    found: dict[Product, float] = {}
    for amount in amounts:
        for counts, factor in terms_of(amount).items():
            found[counts] = max(found.get(counts, 0), factor)
    return Polynomial(found) if any(found) else found.get((), 0)


def evaluated(amount: Amount, count: float = 1) -> float:
    """Its value if every count is the same."""
    return sum(factor * count ** len(counts) for counts, factor in terms_of(amount).items())
