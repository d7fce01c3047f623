"""A noisy table, and the rounds that make it. Each measures, adds noise and releases.

What an earlier round releases reaches a later one as the table `groups` or as a `$name` in its SQL.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from dpsql.analysis.domains import Domain, Group
from dpsql.privacy.bounds import Search
from dpsql.privacy.range import Range
from dpsql.privacy.selection import Ballot
from dpsql.privacy.statistic import Statistic
from dpsql.privacy.tally import Tally
from dpsql.sql.data import Field
from dpsql.sql.trees import Expr


@dataclass(frozen=True)
class SelectGroups:
    sql: Expr  # gives a key's texts and its votes
    ballot: Ballot


@dataclass(frozen=True)
class Lesson:
    """One bound to learn."""

    epsilon: Fraction
    search: Search
    both_ends: bool
    declaration: str  # what the owner could write to make it needless
    within: Range  # what is known of it already


@dataclass(frozen=True)
class LearnRanges:
    sql: Expr  # gives a tally's number, two bins and their count of people
    lessons: Mapping[int, Lesson]


@dataclass(frozen=True)
class LearnLimits:
    sql: Expr  # gives the same
    lessons: Mapping[int, Lesson]


@dataclass(frozen=True)
class Measure:
    sql: Expr  # gives a group's number and every term of every tally


Round = SelectGroups | LearnRanges | LearnLimits | Measure


@dataclass(frozen=True)
class Output:
    field: Field
    statistic: Statistic
    tally: int


@dataclass(frozen=True)
class NoisyTable:
    name: str
    keys: tuple[Field, ...]
    domains: tuple[Domain, ...]
    groups: tuple[Group, ...] | None  # None if they are to be selected
    tallies: Mapping[int, Tally]
    rounds: tuple[Round, ...]
    outputs: tuple[Output, ...]


def interval_ends(value: str) -> tuple[str, str]:
    """The columns of a noisy table that hold the interval of one of its values."""
    return f"{value}_low", f"{value}_high"
