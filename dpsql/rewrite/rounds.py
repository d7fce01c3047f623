"""A noisy table, and the rounds that make it. Each measures, adds noise and releases.

What an earlier round releases reaches a later one as the table `groups` or as a `$name` in its SQL.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from dpsql.analysis.aggregation import Ranking
from dpsql.analysis.values.domains import Domain, Group
from dpsql.kernel.calibration import LaplaceThreshold
from dpsql.mechanisms.bounds import Search, is_trusted
from dpsql.mechanisms.gaussian import Converted, Rate
from dpsql.mechanisms.split_votes import Split
from dpsql.mechanisms.tally import Tally
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Quantile, Statistic
from dpsql.sql.data import Field
from dpsql.sql.trees import Expr

VOTES = 0  # the number of the tally that noisy votes are, where a person has one row
LIMIT_SHARE = Fraction(2, 5)  # the most of the ε of winners, if there is a limit to learn
_SECOND_SHARE = Fraction(1, 4)  # for a cap that may turn out to be of no use


@dataclass(frozen=True)
class CountLeftOut:
    """Of the people whom no other round sees, so its ε is not added to theirs."""

    sql: Expr  # gives their number
    epsilon: Fraction


@dataclass(frozen=True)
class SelectGroups:
    sql: Expr  # gives a key's texts and its votes, and for a poll its voters in many groups
    ballot: LaplaceThreshold
    split: Split | None = None  # the other way to spend the ballot's ε and δ
    split_sql: Expr | None = None  # gives a key's texts and its votes

    @property
    def epsilon(self) -> Fraction:
        return self.ballot.epsilon + (self.split.poll if self.split else 0)


@dataclass(frozen=True)
class ChooseWinners:
    """Limits and caps count rows at their largest, each of which is `winners.ROW` steps in SQL."""

    ranking: Ranking
    columns: tuple[str, ...]  # of the noisy table, which get each group's standing
    epsilon: Fraction
    limit: int | None  # on a person in all groups together, if it is declared
    cap: int | None  # on a person in one group, if it cannot be any lower
    has_bar: bool  # groups that seem to be empty take no place
    side_by_side: bool  # there are many races, and a person can be in any number of them
    declaration: str  # what the owner could write so that no limit need be learned
    learn_limit: Expr  # gives a lesson's number, two bins and their count of people
    learn_cap: Expr  # gives the same
    scaled: Expr  # gives each group's number and score, to which a person adds `$bound` in all
    capped: Expr  # gives the same, but a person adds up to `$bound` to each

    @property
    def is_sum(self) -> bool:
        return self.ranking.score.statistic is Statistic.SUM

    @property
    def needs_limit(self) -> bool:
        """For a single place a noisy max is the better choice, whatever the limit is."""
        return self.side_by_side or self.ranking.places > 1

    @property
    def learns_limit(self) -> bool:
        return self.needs_limit and not is_trusted(self.limit)

    @property
    def cap_share(self) -> Fraction:
        return _SECOND_SHARE if self.limit or self.needs_limit else LIMIT_SHARE


@dataclass(frozen=True)
class Lesson:
    """One bound to learn."""

    tally: int
    epsilon: Fraction  # the most; what is left of it goes to the tally
    search: Search
    declaration: str | None  # what the owner could write to make it needless
    within: Range = field(default_factory=Range)  # what is known of it already
    both_ends: bool = False
    axis: int = 0  # 1 for the second value of a pair


@dataclass(frozen=True)
class LearnRanges:
    sql: Expr  # gives a lesson's number, two bins and their count of people
    lessons: Mapping[int, Lesson]


@dataclass(frozen=True)
class LearnLimits:
    sql: Expr  # gives the same
    lessons: Mapping[int, Lesson]
    ahead: Expr | None = None  # to be run instead, as it may spare the next `Measure` its own


@dataclass(frozen=True)
class ChooseNoise:
    """Give these tallies Gaussian noise, if what has been released says that it is the smaller."""

    tallies: tuple[int, ...]
    rate: Rate
    by_length: tuple[int, ...]  # those in which a limit on a person's length may be learned
    sql: Expr | None  # gives their histograms

    @property
    def needs_delta(self) -> bool:
        return isinstance(self.rate, Converted)


@dataclass(frozen=True)
class Measure:
    sql: Expr  # gives a group's number and every term of each of these tallies
    tallies: tuple[int, ...]
    by_length: Expr | None = None  # the same, to be run instead once a length is limited


@dataclass(frozen=True)
class FindQuantiles:
    """Run once for each level of a search, whose depth follows from the tally's noisy counts."""

    sql: Expr  # gives a probe's number, a group's, a bucket's and its weight
    tally: int
    quantiles: Mapping[Quantile, str]  # each with what the analyst wrote
    epsilon: Fraction  # for each quantile


Round = (
    CountLeftOut
    | SelectGroups
    | ChooseWinners
    | LearnRanges
    | LearnLimits
    | ChooseNoise
    | Measure
    | FindQuantiles
)


@dataclass(frozen=True)
class Output:
    field: Field
    statistic: Statistic
    tally: int
    quantile: Quantile | None
    swapped: bool  # the tally's pair is (x, y)
    label: str
    all_rows: bool  # it counts the rows with no value too

    @property
    def has_interval(self) -> bool:
        return self.quantile is None or self.quantile.has_interval


@dataclass(frozen=True)
class NoisyTable:
    name: str
    keys: tuple[Field, ...]
    domains: tuple[Domain, ...]
    groups: tuple[Group, ...] | None  # None if they are to be selected
    tallies: Mapping[int, Tally]
    rounds: tuple[Round, ...]
    outputs: tuple[Output, ...]
    sets: tuple[tuple[int, ...], ...] | None  # the positions of the keys in each grouping set

    @property
    def contest(self) -> ChooseWinners | None:
        return next((step for step in self.rounds if isinstance(step, ChooseWinners)), None)

    @property
    def may_use_delta(self) -> bool:
        return any(isinstance(step, ChooseNoise) and step.needs_delta for step in self.rounds)


def interval_ends(value: str) -> tuple[str, str]:
    """The columns of a noisy table that hold the interval of one of its values."""
    return f"{value}_low", f"{value}_high"
