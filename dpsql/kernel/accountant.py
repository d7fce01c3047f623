"""The accountant ties the noise to the charge.

Making one charges the ledger. It alone calls the samplers, and it debits the cost of each draw
first. So whatever the planner and the mechanisms decide, a query's draws cost no more than its
charge. Shares may depend on earlier releases: a balance is a privacy filter, under basic
composition (Rogers, Roth, Ullman and Vadhan) and under zCDP (Whitehouse, Ramdas, Rogers and Wu).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Protocol

from dpsql.kernel import noise
from dpsql.kernel.calibration import GaussianThreshold, LaplaceThreshold
from dpsql.kernel.faults import require
from dpsql.kernel.noise import Key
from dpsql.privacy.accounting import Accounting, Cost, exact
from dpsql.privacy.concentrated import rho_within


class Charges(Protocol):
    """The ledger, or an analyst's account in it. A charge is on the disk when the call returns."""

    def charge(self, cost: Cost, query: str, parameters: Sequence[object]) -> int: ...

    def add_delta(self, id_: int, delta: float) -> bool: ...


class Accountant:
    """What is left of one query's charge, in exact fractions.

    Under basic accounting the balance is ε, and Gaussian noise is paid for with `buy_rho`. Under
    zCDP the balance is ρ = ε²/2, and an ε-DP draw costs ε²/2 of it. δ adds up in both.
    """

    def __init__(
        self,
        ledger: Charges,
        accounting: Accounting,
        cost: Cost,
        query: str,
        parameters: Sequence[object] = (),
        late_delta: float = 0.0,
    ) -> None:
        """Charge `cost`. If it has no δ, `late_delta` is charged when Gaussian noise needs it."""
        self.entry = ledger.charge(cost, query, parameters)
        self._ledger, self._cost, self._late_delta = ledger, cost, late_delta
        self._is_zcdp = accounting is Accounting.ZCDP
        self._balance, self._delta = self._price(exact(cost.epsilon)), exact(cost.delta)
        self._bought_rho = self._credit = Fraction(0)
        self._rows: object = None

    @property
    def cost(self) -> Cost:
        """As the ledger has it."""
        return self._cost

    def turn_to(self, rows: object) -> None:
        """Say which private rows the next draws are on. What was paid ahead for others lapses."""
        if rows is not self._rows:
            self._rows, self._bought_rho, self._credit = rows, Fraction(0), Fraction(0)

    def buy_rho(self, epsilon: Fraction, delta: Fraction) -> bool:
        """Pay (ε, δ) for the ρ that implies it, or give False if the budget has no δ left for that.

        The ρ is for the Gaussian draws that come next, and lapses at any other debit. So those
        draws together are one (ε, δ)-DP mechanism. Under zCDP there is nothing to buy.
        """
        if self._is_zcdp:
            return True
        require(delta > 0, "Gaussian noise was asked for with no δ")
        if self._late_delta and not self._cost.delta:
            if not self._ledger.add_delta(self.entry, self._late_delta):
                return False
            self._cost = replace(self._cost, delta=self._late_delta)
            self._delta = exact(self._late_delta)
        self._debit_epsilon(epsilon)
        self._debit_delta(delta)
        self._bought_rho = rho_within(epsilon, delta)
        return True

    def laplace(self, values: Sequence[int], l1: int, epsilon: Fraction) -> list[int]:
        self._debit_epsilon(epsilon)
        return noise.laplace(values, l1, epsilon)

    def parallel_laplace(self, values: Sequence[int], l1: int, epsilon: Fraction) -> list[int]:
        """For people who move no other draw on these rows. Those draws may spend the same again."""
        earlier, self._credit = self._credit, Fraction(0)
        self._debit_epsilon(epsilon)
        self._credit = earlier + self._price(epsilon)
        return noise.parallel_laplace(values, l1, epsilon)

    def gaussian(self, values: Sequence[int], l2: int, rho: Fraction) -> list[int]:
        self._debit_rho(rho)
        return noise.gaussian(values, l2, rho)

    def noisy_max(self, scores: Sequence[int], band: int, epsilon: Fraction) -> int:
        self._debit_epsilon(epsilon)
        return noise.noisy_max(scores, band, epsilon)

    def noisy_max_each(
        self, groups: Iterable[Sequence[int]], bands: int, epsilon: Fraction
    ) -> list[int]:
        self._debit_epsilon(epsilon)
        return noise.noisy_max_each(groups, bands, epsilon)

    def laplace_threshold(
        self, votes: Mapping[Key, int], rules: LaplaceThreshold
    ) -> dict[Key, int]:
        self._debit_epsilon(rules.epsilon)
        self._debit_delta(rules.delta)
        return noise.laplace_threshold(votes, rules)

    def gaussian_threshold(self, votes: Mapping[Key, int], rules: GaussianThreshold) -> list[Key]:
        self._debit_rho(rules.rho)
        self._debit_delta(rules.delta)
        return noise.gaussian_threshold(votes, rules)

    def secret_key(self) -> str:
        return noise.secret_key()

    def _price(self, epsilon: Fraction) -> Fraction:
        return epsilon**2 / 2 if self._is_zcdp else epsilon

    def _debit_epsilon(self, epsilon: Fraction) -> None:
        require(epsilon > 0, "a share of ε was not above 0")
        self._bought_rho = Fraction(0)
        self._debit(self._price(Fraction(epsilon)), "ε")

    def _debit_rho(self, rho: Fraction) -> None:
        if self._is_zcdp:
            self._debit(rho, "ρ")
        else:
            self._bought_rho = _less(self._bought_rho, rho, "ρ")

    def _debit(self, price: Fraction, name: str) -> None:
        """From the credit first."""
        left = _less(self._balance + self._credit, price, name)
        self._balance = min(self._balance, left)
        self._credit = left - self._balance

    def _debit_delta(self, delta: Fraction) -> None:
        self._delta = _less(self._delta, delta, "δ")


def warm_up() -> None:
    """Load what a process's first measurement would, by draws on constants."""
    noise.laplace([0], 1, Fraction(1))
    noise.gaussian([0], 1, Fraction(1))
    noise.noisy_max([0], 1, Fraction(1))


def _less(balance: Fraction, debit: Fraction, name: str) -> Fraction:
    require(debit > 0, f"a share of {name} was not above 0")
    require(debit <= balance, f"a draw would have spent more {name} than was charged")
    return balance - Fraction(debit)
