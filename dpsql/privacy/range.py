"""A closed range of numbers, either end of which may be unknown."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf

    @property
    def finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def magnitude(self) -> float:
        return max(abs(self.low), abs(self.high))

    def within(self, outer: "Range") -> "Range":
        """Each end clipped to `outer`: the overlap, or the nearest end of `outer` if none."""
        low, high = (min(max(end, outer.low), outer.high) for end in (self.low, self.high))
        return Range(low, high)

    def __str__(self) -> str:
        return f"{self.low:.6g} to {self.high:.6g}"
