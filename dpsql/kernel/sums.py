"""The measurement of sums: Laplace noise under an L1 bound, Gaussian noise under an L2 bound."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from dpsql.kernel.accountant import Accountant
from dpsql.kernel.contributions import Contributions
from dpsql.kernel.distinct import DistinctValues
from dpsql.kernel.exact import Exact, Measurement, Reader
from dpsql.kernel.faults import require
from dpsql.kernel.lookahead import looked_ahead
from dpsql.kernel.vectors import Bounds, Grid, grids, slots

Terms = list[list[int]]  # by group, then by term


@dataclass(frozen=True)
class Laplace:
    epsilon: Fraction


@dataclass(frozen=True)
class Gaussian:
    rho: Fraction


@dataclass(frozen=True)
class Sums(Measurement[dict[int, Terms]]):
    """Every term of every vector in every group, with or without rows, each with its own draw."""

    statement: Contributions | DistinctValues
    bounds: Mapping[int, Bounds]
    noise: Mapping[int, Laplace | Gaussian]

    def release(self, read: Reader, draw: Accountant) -> dict[int, Terms]:
        vectors, starts, width = self.statement.vectors, {}, 1
        for n, vector in vectors.items():
            starts[n], width = width, width + vector.terms
        found, noisy = {row[0]: row for row in self._exact(read)}, {}
        # The Gaussian draws come first, as the ρ that was bought lapses at any other.
        for n in sorted(vectors, key=lambda n: isinstance(self.noise[n], Laplace)):
            size, grid = vectors[n].terms, grids(vectors[n], self.bounds[n])[0]
            terms = [
                found[group][starts[n] + term] if group in found else 0
                for group in range(read.groups)
                for term in range(size)
            ]
            terms = with_noise(draw, terms, grid, self.noise[n])
            noisy[n] = [terms[i : i + size] for i in range(0, len(terms), size)]
        return noisy

    def _exact(self, read: Reader) -> Exact:
        statement = self.statement
        by_l2 = statement.by_l2 if isinstance(statement, Contributions) else ()
        for n in statement.vectors:
            require(self.bounds[n].spread == 1 or n in by_l2, "an L2 bound was not to be applied")
        numbers = slots(statement.vectors, self.bounds)
        early = looked_ahead(read, statement, self.bounds)
        return read(statement.template, numbers) if early is None else early


def with_noise(
    draw: Accountant, terms: list[int], grid: Grid, noise: Laplace | Gaussian
) -> list[int]:
    if isinstance(noise, Gaussian):
        return draw.gaussian(terms, grid.l2, noise.rho)
    return draw.laplace(terms, grid.l1, noise.epsilon)
