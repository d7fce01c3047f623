"""A translated expression, and what its type says of it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from dpsql.sql.trees import Expr
from dpsql.sql.types import Kind, kind

ZONED = "TIMESTAMP WITH TIME ZONE"
DAY = 86_400 * 10**6  # microseconds

_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}


class Unsupported(Exception):
    """Its text names what has no safe form. That follows from the query and the types alone."""


@dataclass(frozen=True)
class Value:
    sql: str  # needs no parentheses around it
    type: str  # DuckDB's. An INTERVAL has no months, and is held as a BIGINT of microseconds
    constant: Expr | None = None  # the same in DuckDB's SQL, if it is the same on every row
    text: str | None = None  # of a constant that is not NULL
    digits: float = math.inf  # a double that is not 0 is finite, and within 10 ** ±digits
    within: "Extent | None" = None  # an exact number's values, if they are fewer than its type's
    filled: bool = False  # it is never NULL
    spells: str | None = None  # it is the text of a key of this type, in the engine's spelling


@dataclass(frozen=True)
class Extent:
    """The values of an integer or decimal type."""

    low: Fraction
    high: Fraction
    scale: int

    @property
    def size(self) -> Fraction:
        return max(-self.low, self.high)

    def holds(self, other: "Extent") -> bool:
        return self.low <= other.low and other.high <= self.high and other.scale <= self.scale


def is_exact(type_: str) -> bool:
    return kind(type_) in (Kind.INTEGER, Kind.DECIMAL)


def extent(type_: str) -> Extent:
    if found := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", type_):
        precision, scale = map(int, found.groups())
        high = Fraction(10**precision - 1, 10**scale)
        return Extent(-high, high, scale)
    count = Fraction(2 ** _BITS[type_.removeprefix("U")])
    low = Fraction(0) if type_.startswith("U") else -count / 2
    return Extent(low, low + count - 1, 0)


def extent_of(value: Value) -> Extent:
    whole = extent(value.type)
    if value.text is None:
        return value.within or whole
    return Extent(Fraction(value.text), Fraction(value.text), whole.scale)


def no_lists(values: Iterable[Value]) -> None:
    """A list is only for the primitives that sum one up. Engines differ on all else about it."""
    if any(value.type.endswith("[]") for value in values):
        raise Unsupported("a list as a value")


def numeral(number: Fraction, scale: int) -> str:
    """The digits of a number that has at most `scale` decimal places."""
    whole, part = divmod(abs(int(number * 10**scale)), 10**scale)
    return f"{'-' * (number < 0)}{whole}" + (f".{part:0{scale}}" if scale else "")
