"""The numbers of rows that are not known when a query is planned, and what is assumed of them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from dpsql.analysis.work.amounts import Amount, Polynomial, Product, terms_of
from dpsql.sql.trees import Expr

MAX_ROWS = 1_000_000  # of one person, at any step of a query
MAX_NANOSECONDS = 500_000_000  # of the expressions on those rows
MANY_ROWS = 10_000  # a query on which a person may have this many stored rows counts nobody's

_TRUSTED_USES = 2


@dataclass(frozen=True, eq=False)
class Count:
    """The most rows of an item of FROM that are one person's, pass `filters` and agree on `keys`.

    A table that is made from noisy ones is not private, and all of its rows count.
    """

    item: Expr
    keys: tuple[Expr, ...]
    filters: tuple[Expr, ...]
    is_private: bool
    least: float  # for a person with one row in each of those
    most: float  # by the policy, or else for a person with MANY_ROWS
    is_open: bool  # the policy sets no limit on it
    trusts: tuple[str, ...]  # the tables on whose declared limits `most` rests, once for each use


@dataclass(frozen=True)
class Limit:
    terms: Mapping[Product, float]  # whose sum may be no more than `most` for a person who is kept
    most: float


class Counts:
    """The variables of one query's polynomials."""

    def __init__(self) -> None:
        self._counts: list[Count] = []
        self._numbers: dict[object, int] = {}

    def __getitem__(self, number: int) -> Count:
        return self._counts[number]

    def variable(self, count: Count) -> Polynomial:
        key = id(count.item), frozenset(count.keys), frozenset(count.filters)
        if key not in self._numbers:
            self._numbers[key] = len(self._counts)
            self._counts.append(count)
        return Polynomial({(self._numbers[key],): 1})

    def least(self, amount: Amount) -> float:
        """Its value for a person with one row in each table."""
        return sum(
            factor * math.prod(self[n].least for n in product)
            for product, factor in terms_of(amount).items()
        )

    def most(self, amount: Amount) -> float:
        """Its value for a person with the rows that the policy declares, or else with many."""
        return sum(factor * self.value(product) for product, factor in terms_of(amount).items())

    def value(self, product: Product) -> float:
        trusted, doubted = self._split(product)
        return math.prod(float(self[n].most) for n in trusted) * math.prod(
            float(max(self[n].most, MANY_ROWS)) for n in doubted
        )

    def degree(self, amount: Amount) -> int:
        """The highest power of a person's rows that the policy leaves open."""
        return max(map(self.power, terms_of(amount)), default=0)

    def power(self, product: Product) -> int:
        return len(self._split(product)[1])

    def trusts(self, amount: Amount) -> tuple[str, ...]:
        uses = Counter[str]()
        for product in terms_of(amount):
            uses |= self._uses(product)
        return tuple(uses.elements())

    def to_measure(self, product: Product) -> Product:
        """A term without the counts that are surely 1."""
        trusted, doubted = self._split(product)
        unknown = [*(n for n in trusted if self[n].most > 1), *doubted]
        return tuple(sorted(unknown))

    def _split(self, product: Product) -> tuple[list[int], list[int]]:
        """The counts whose declared limit is trusted, and the others.

        Nothing holds a source to its `max_rows`, or its keys to being unique. So that a few rows
        too many cannot be raised to any power, a product that has a table thrice doubts its limit.
        """
        overused = {table for table, n in self._uses(product).items() if n > _TRUSTED_USES}
        doubted = [n for n in product if self[n].is_open or overused.intersection(self[n].trusts)]
        return [n for n in product if n not in doubted], doubted

    def _uses(self, product: Product) -> Counter[str]:
        return Counter(table for n in product for table in self[n].trusts)
