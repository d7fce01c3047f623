"""The measurements of partition selection: people vote for the keys of their groups.

A key is released only if its noisy votes pass a threshold. Keys come out sorted, as the engine's
order would tell of other rows.
"""

from dataclasses import dataclass
from fractions import Fraction

from sqlglot import exp

from dpsql.kernel.accountant import Accountant
from dpsql.kernel.calibration import MOST_GROUPS, VOTE, GaussianThreshold, LaplaceThreshold
from dpsql.kernel.exact import Exact, Measurement, Reader
from dpsql.kernel.faults import require
from dpsql.kernel.frozen import frozen_sql
from dpsql.kernel.rows import PERSON, Group, Rows, grouped, read_once, with_steps
from dpsql.sql.keys import as_text
from dpsql.sql.trees import Expr, call, literal, named, select, template
from dpsql.sql.types import Kind, kind

_PLAIN = (Kind.BOOLEAN, Kind.INTEGER, Kind.TEXT)
# Near enough to a count of distinct keys up to 32, for a fraction of the time.
_ROUGH_COUNT = "bit_count(bit_or(CAST(1 AS BIGINT) << CAST($hash % 62 AS INTEGER)))"
_SHARE = f"CAST(floor({VOTE - 1} / sqrt(COUNT(*))) AS BIGINT)"  # the 1 is room for rounding


@dataclass(frozen=True, eq=False)
class Votes:
    """A key's texts and its votes. A person votes for `most` keys at most, by a hash, once each.

    With `many`, a last column counts those of its voters who are in about that many groups or more.
    """

    rows: Rows
    most: int
    many: int | None = None

    def __post_init__(self) -> None:
        require(self.most >= 1, "a bound was less than one person can add")
        require(not self.many or (self.most == 1 and self.rows.person), "a poll had no voters")

    @frozen_sql
    def template(self) -> Expr:
        rows, keys, texts = self.rows, self.rows.key_names, _texts(self.rows)
        counts, steps = [template("COUNT(*)")], {"input": rows.input({})}
        if rows.person is None:
            chosen = select(keys, "input")
        elif self.most == 1:  # less than half the cost of the choice below
            rank = exp.PropertyEQ(this=exp.to_identifier("rank"), expression=rows.rank_of(keys))
            first = call("min", call("struct_pack", rank, *keys))
            items = [named(call("struct_extract", first, literal(k.name)), k.name) for k in keys]
            if many := self.many:
                items.append(named(template(_ROUGH_COUNT, hash=rows.rank_of(keys)), "size"))
                counts.append(template("SUM(CASE WHEN size >= $many THEN 1 ELSE 0 END)", many=many))
            chosen = select(items, "input").group_by(PERSON.name)
        else:
            steps, texts = _cells(rows)
            chosen = select(keys, "cells").qualify(rows.first_few(keys, literal(self.most)))
        return with_steps(grouped(select([*texts, *counts], "chosen")), **steps, chosen=chosen)

    def exact(self, read: Reader) -> Exact:
        return read.once(self, lambda: read(self.template, {}))


@dataclass(frozen=True, eq=False)
class WeightedVotes:
    """A key's texts and its votes, in steps. A person in k groups gives each under `VOTE` / √k."""

    rows: Rows

    @frozen_sql
    def template(self) -> Expr:
        voters = select([PERSON.copy(), named(template(_SHARE), "share")], "cells")
        voters = voters.group_by(PERSON.name).having(template("COUNT(*) <= $n", n=MOST_GROUPS))
        steps, texts = _cells(self.rows)
        counted = grouped(select([*texts, template("SUM(share)")], "cells"))
        query = with_steps(counted.join("voters", using=[PERSON.name]), **steps, voters=voters)
        return read_once(query, "cells")


@dataclass(frozen=True)
class Poll(Measurement[int]):
    """The people who are in many groups, less those who are not. A person moves that by 1. ε-DP."""

    votes: Votes
    epsilon: Fraction

    def release(self, read: Reader, draw: Accountant) -> int:
        require(self.votes.many, "a poll had no voters")
        lead = sum(in_many - (people - in_many) for *_, people, in_many in self.votes.exact(read))
        return draw.laplace([lead], 1, self.epsilon)[0]


@dataclass(frozen=True)
class SelectByVotes(Measurement[dict[Group, int]]):
    """The keys that pass, with their noisy votes. (ε, δ)-DP."""

    votes: Votes
    epsilon: Fraction
    delta: Fraction

    @property
    def rules(self) -> LaplaceThreshold:
        return LaplaceThreshold(self.votes.most, self.epsilon, self.delta)

    def release(self, read: Reader, draw: Accountant) -> dict[Group, int]:
        width = len(self.votes.rows.keys)
        votes = {row[:width]: row[width] for row in self.votes.exact(read)}
        shown = draw.laplace_threshold(votes, self.rules)
        return {key: shown[key] for key in sorted(shown, key=repr)}


@dataclass(frozen=True)
class SelectByWeightedVotes(Measurement[list[Group]]):
    """The keys that pass. δ-approximately ρ-zCDP."""

    votes: WeightedVotes
    rules: GaussianThreshold

    def release(self, read: Reader, draw: Accountant) -> list[Group]:
        require(isinstance(self.votes, WeightedVotes), "votes were not weighted")
        votes = {row[:-1]: row[-1] for row in read(self.votes.template, {})}
        return sorted(draw.gaussian_threshold(votes, self.rules), key=repr)


def _cells(rows: Rows) -> tuple[dict[str, exp.Select], list[Expr]]:
    """The steps to each person's keys, once for each text, and those texts.

    Two dates can have one text, so keys of any type but the plainest are told apart as texts.
    """
    keys, texts, steps = rows.key_names, _texts(rows), {"input": rows.input({})}
    held = select([PERSON.copy(), *rows.key_names], "input").distinct()
    if all(kind(key.type) in _PLAIN for key in rows.keys):
        return steps | {"cells": held}, texts
    items = (named(text, key.name) for text, key in zip(texts, keys, strict=True))
    return steps | {"held": held, "cells": select([PERSON.copy(), *items], "held").distinct()}, keys


def _texts(rows: Rows) -> list[Expr]:
    return [as_text(exp.column(key.name), key.type) for key in rows.keys]
