"""Count the people who are left out of a noisy table, at no further cost.

A person's own rows decide whether they are left out. One who is moves this count and nothing else
of the table; one who is not leaves it alone. So the count may spend the table's whole ε again
(parallel composition: McSherry, DOI 10.1145/1559845.1559850).
"""

import math
from dataclasses import dataclass
from fractions import Fraction

from dpsql.kernel.accountant import Accountant

_NATS = 10  # noise alone reaches the threshold with probability under exp(−10), or 5e-5
_MARGIN = 2  # over ε. With it, a count of people is above its interval under 2.5% of the time
_NEVER = 2**63  # above every noisy count


@dataclass(frozen=True)
class LeftOut:
    people: int  # with noise
    threshold: int
    most: int  # how many an interval is to allow for

    @property
    def are_many(self) -> bool:
        return self.people >= self.threshold


def released(draw: Accountant, people: int, epsilon: Fraction) -> LeftOut:
    (noisy,) = draw.parallel_laplace([people], 1, epsilon)
    most = min(max(0, noisy + math.floor(_MARGIN / epsilon)), _NEVER)
    return LeftOut(noisy, min(math.ceil(_NATS / epsilon), _NEVER), most)
