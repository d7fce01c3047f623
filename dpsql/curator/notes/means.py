"""The note on a mean that is far noisier than its sum over its count would be.

A mean has noise for a person with all their rows at the top of the range, and a sum only for the
largest total that people seem to have. The analyst is told and not overruled, since that learned
total can cut off the few people who hold most of a sum.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dpsql.inference.estimators import estimate
from dpsql.mechanisms.tally import Tally
from dpsql.privacy.statistic import Statistic

_MANY_ROWS = 10  # a person
_LOW = 0.1  # of the range; with both, the quotient has about half the noise or less
_NOISY = 0.02  # a margin, as a share of its mean


def of_mean(label: str, tally: Tally, groups: Sequence[Sequence[int]]) -> Iterator[str]:
    if tally.distinct or tally.values.low < 0 or (tally.rows or 1) <= _MANY_ROWS:
        return
    terms = list(zip(*groups, strict=True))[: tally.shape.terms]
    overall = estimate(Statistic.MEAN, tally, [[sum(term)] for term in terms], [len(groups)])
    each = estimate(Statistic.MEAN, tally, terms)
    noisy = np.mean(each.high - each.value > _NOISY * each.value) >= 0.5
    if noisy and overall.high.item() < _LOW * tally.values.high:
        yield (
            f"{label}: the values lie low in their range, which makes a mean noisy. SUM(x) / "
            "COUNT(*), over rows that have an x, has less noise, but is too low if a few people "
            "hold much of the sum."
        )
