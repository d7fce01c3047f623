"""Find groups whose keys are not public, by noisy votes.

With one vote a person, no rule shows a group more often, but for the rounding of the threshold
(Desfontaines, Voss, Gipson and Mandayam).
"""

from fractions import Fraction

from dpsql.kernel.calibration import LaplaceThreshold


def ballot(epsilon: Fraction, delta: Fraction, max_rows: int | None) -> LaplaceThreshold:
    """One vote each gives the lowest threshold, until ε is so large that more cost nothing."""
    return LaplaceThreshold(max(1, min(int(epsilon / 100), max_rows or 1000, 1000)), epsilon, delta)
