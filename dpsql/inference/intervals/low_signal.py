"""When a value is mostly noise, for the notes and for the shell alike."""

import math
from typing import Any

from dpsql.answer import Interval

MOSTLY_NOISE = 0.5


def noise_share(value: Any, interval: Interval) -> float | None:
    """A value's ± as a share of its size, up to 1. None if it is surely 0."""
    margin = max(float(value - interval[0]), float(interval[1] - value))
    if margin == math.inf:
        return 1.0
    return margin / max(abs(float(value)), margin) if margin or value else None


def is_mostly_noise(value: Any, interval: Interval | None) -> bool:
    return interval is not None and (noise_share(value, interval) or 0) >= MOSTLY_NOISE
