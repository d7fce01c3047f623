"""The statistics that can be released about private rows."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction


class Statistic(Enum):
    COUNT = auto()
    PEOPLE = auto()
    SUM = auto()
    MEAN = auto()
    VAR_POP = auto()
    VAR_SAMP = auto()
    STDDEV_POP = auto()
    STDDEV_SAMP = auto()
    QUANTILE_CONT = auto()
    QUANTILE_DISC = auto()
    MIN = auto()
    MAX = auto()
    COVAR_POP = auto()
    COVAR_SAMP = auto()
    CORR = auto()
    REGR_SLOPE = auto()
    REGR_INTERCEPT = auto()
    REGR_R2 = auto()
    REGR_COUNT = auto()
    REGR_AVGX = auto()
    REGR_AVGY = auto()
    REGR_SXX = auto()
    REGR_SYY = auto()
    REGR_SXY = auto()
    SKEWNESS = auto()
    KURTOSIS = auto()
    KURTOSIS_POP = auto()
    MAD = auto()

    @property
    def extreme(self) -> bool:
        return self in (Statistic.MIN, Statistic.MAX)

    @property
    def sampled(self) -> bool:
        """Whether it is the median of its values in random buckets of people."""
        return self.name.startswith(("SKEWNESS", "KURTOSIS", "MAD"))

    @property
    def ranked(self) -> bool:
        """Whether it is found by a search for a rank, and not from sums."""
        return self.extreme or self.sampled or self.name.startswith("QUANTILE")

    @property
    def paired(self) -> bool:
        """Whether it is of two values on each row, y and x."""
        return self.name.startswith(("COVAR", "CORR", "REGR"))

    @property
    def additive(self) -> bool:
        """Whether its value on a union of groups is the sum of its values on them."""
        return self in (Statistic.COUNT, Statistic.SUM, Statistic.REGR_COUNT)


@dataclass(frozen=True)
class Quantile:
    fraction: Fraction  # a negative one counts from the top
    smooth: bool  # it may lie between two values
    of: Statistic | None = None  # it is among this statistic's values in buckets, not among rows

    @property
    def has_interval(self) -> bool:
        return not (self.extreme or self.of)

    @property
    def place(self) -> Fraction:
        return self.fraction + (self.fraction < 0)

    @property
    def extreme(self) -> bool:
        return self.place in (0, 1)

    def index(self, rows: int) -> Fraction:
        """Where plain SQL finds it among so many sorted rows, counted from 0."""
        if self.smooth:
            return self.place * (rows - 1)
        steps = max(math.ceil(abs(self.fraction) * rows), 1)
        return Fraction(rows - steps if self.fraction < 0 else steps - 1)
