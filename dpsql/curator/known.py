"""What the rounds of a noisy table have released. It is all that leaves `exact`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from dpsql.analysis.values.domains import Group
from dpsql.mechanisms.left_out import LeftOut
from dpsql.mechanisms.quantiles import Aim
from dpsql.mechanisms.subsamples import Design
from dpsql.mechanisms.tally import Tally
from dpsql.privacy.statistic import Quantile


@dataclass(frozen=True)
class Ranked:
    """One quantile of rows, as released."""

    values: Mapping[int, Fraction]  # by group, unless the group seems to be empty
    intervals: Mapping[int, tuple[Fraction, Fraction]]
    aim: Aim
    step: Fraction


@dataclass(frozen=True)
class Sampled:
    """One median of buckets, as released."""

    values: Mapping[int, Fraction]  # by group, unless it is NULL there
    design: Design
    people: Mapping[int, float]


Found = Ranked | Sampled


@dataclass(frozen=True)
class Rules:
    """How the winners are to be chosen. It follows from public and released values."""

    bound: float  # on a person, in rows
    epsilon: Fraction  # what learning has left
    capped: bool = False  # the bound holds in each group, and not in all together
    by_max: bool = False
    learned: bool = False
    sure: bool = True


@dataclass(frozen=True)
class Chosen:
    """Winners, as released."""

    groups: tuple[Group, ...]  # those that are still of use
    standings: Sequence[int]  # of each: numbers that sort as the score would, and 0 for a loser
    rules: Rules
    margin: float  # in rows, a lead that the noise hardly ever overturns
    places: int  # in all races together
    filled: int
    faint: bool  # a winner's noisy total is under that margin


@dataclass
class Known:
    """What the rounds so far have made public, by tally."""

    groups: tuple[Group, ...]
    tallies: dict[int, Tally]
    threshold: int = 0  # the votes that a selected group needed
    terms: dict[int, list[list[int]]] = field(default_factory=dict)  # then by group
    quantiles: dict[int, dict[Quantile, Found]] = field(default_factory=dict)
    unsure: dict[int, list[str | None]] = field(default_factory=dict)  # what could be declared
    heads: dict[int, int] = field(default_factory=dict)  # people, where a limit was learned
    chosen: Chosen | None = None  # unless there was no choice of winners, or no group
    left_out: LeftOut | None = None  # unless nobody can be
