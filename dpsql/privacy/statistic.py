"""The statistics that can be released about private rows."""

from enum import Enum, auto


class Statistic(Enum):
    COUNT = auto()
    PEOPLE = auto()
    SUM = auto()
    MEAN = auto()
    VAR_POP = auto()
    VAR_SAMP = auto()
    STDDEV_POP = auto()
    STDDEV_SAMP = auto()
