"""Find a table's foreign key: columns whose values are among the unique ones of another table.

A key that a database declares is believed. Otherwise names and values must agree. Small whole
numbers are among the ids of any large table, so without the names they must use half of the keys
and hardly any else, and either be called an id or span the keys from end to end.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import combinations

from dpsql.owner.drafting.keys import Columns, Keys
from dpsql.owner.drafting.profile import ENOUGH, Candidate
from dpsql.sql.types import Kind, fold, kind

_FOUND_BY_NAME, _FOUND_BY_VALUES = 0.5, 0.95  # of a column's values
_MANY = 100  # keys, below which ages or scores may span them by chance
_MARGIN = 0.02  # of the keys' range
_MOST_SHARED, _MOST_PARTS = 6, 3  # columns that are tried together, and that one key has


class Basis(Enum):
    DECLARED = "as the database declares"
    NAMES = "proposed as its name and values match"
    VALUES = "proposed as its values alone match"


@dataclass(frozen=True)
class Link:
    via: Columns
    key: Columns
    basis: Basis


@dataclass(frozen=True)
class Links:
    """Each way of finding them takes one table's columns, and those that it may refer to."""

    keys: Keys
    columns: Sequence[Candidate]  # of all tables
    in_database: Sequence[Link]

    def declared(self, ours: Sequence[Candidate], theirs: Sequence[Candidate]) -> Iterator[Link]:
        """Of `user_id` and `approved_by`, the one that is named after the key comes first."""
        links = (k for k in self.in_database if k.via[0] in ours and k.key[0] in theirs)
        return iter(sorted(links, key=lambda k: not k.via[-1].meaning.is_like(k.key[-1].meaning)))

    def together(self, ours: Sequence[Candidate], theirs: Sequence[Candidate]) -> Iterator[Link]:
        """The fewest columns of the same names that are unique, if that takes several."""
        own = {fold(c.name): c for c in self._undeclared(ours) if c.is_plain or c.is_date}
        for table in dict.fromkeys(c.table for c in theirs):
            shared = [c for c in theirs if c.table == table and fold(c.name) in own]
            shared = [c for c in shared if c.meaning.is_like(own[fold(c.name)].meaning)]
            shared = sorted(shared, key=lambda c: not c.meaning.is_id)[:_MOST_SHARED]
            if len(shared) < 2:
                continue
            sets = (s for size in range(_MOST_PARTS) for s in combinations(shared, size + 1))
            key = next((s for s in sets if not self.keys.values(*s).repeat), ())
            via = tuple(own[fold(c.name)] for c in key)
            is_many = len(key) > 1 and self.keys.values(*key).count >= ENOUGH
            if is_many and key[0].is_whole and self.keys.share(via, key) >= _FOUND_BY_VALUES:
                yield Link(via, key, Basis.NAMES)

    def by_name(self, ours: Sequence[Candidate], theirs: Sequence[Candidate]) -> Iterator[Link]:
        for via, key in self._pairs(ours, theirs):
            is_id = key.meaning.is_id or (kind(key.type) is Kind.TEXT and not key.is_prose)
            if not (is_id and via.meaning.refers_to(key.meaning)):
                continue
            if via.meaning.is_own and not key.meaning.is_own:
                # Orders refer to products. It is the other way only if no two share a product.
                known = self.keys.values(key)
                if known.count < max(known.rows, ENOUGH):
                    continue
            is_unseen = key.meaning.is_id and not key.is_whole
            if is_unseen or self.keys.share([via], [key]) >= _FOUND_BY_NAME:
                yield Link((via,), (key,), Basis.NAMES)

    def by_values(self, ours: Sequence[Candidate], theirs: Sequence[Candidate]) -> Iterator[Link]:
        keys = [c for c in theirs if c.may_be_id and c.is_whole]
        for via, key in self._pairs([c for c in ours if c.may_be_id], keys):
            if not _are_comparable(via, key) or (not key.meaning.is_own and self._is_known(key)):
                continue
            if self.keys.share([via], [key]) < _FOUND_BY_VALUES:
                continue
            if not self.keys.values(key).is_dense or self._uses_most(via, key):
                yield Link((via,), (key,), Basis.VALUES)

    def is_declared(self, found: Candidate) -> bool:
        return any(found in link.via for link in self.in_database)

    def is_referred_to(self, found: Candidate) -> bool:
        return any(link.key == (found,) for link in self.in_database)

    def hold_the_same(self, found: Candidate, unit: Candidate) -> bool:
        """Whether the values bear out that a column names the unit's people."""
        if self.is_referred_to(found) or not _are_comparable(found, unit):
            return False
        ours, theirs = self.keys.values(found), self.keys.values(unit)
        common = self.keys.common([found], [unit])
        if theirs.is_dense and not ours.repeat:  # it may only number its own rows
            return common >= _FOUND_BY_VALUES * max(ours.count, theirs.count)
        if theirs.is_dense:
            return common >= _FOUND_BY_NAME * max(ours.count, theirs.count)
        return common >= _FOUND_BY_NAME * min(ours.count, theirs.count) > 0

    def _undeclared(self, columns: Sequence[Candidate]) -> list[Candidate]:
        return [found for found in columns if not self.is_declared(found)]

    def _pairs(
        self, ours: Sequence[Candidate], theirs: Sequence[Candidate]
    ) -> list[tuple[Candidate, Candidate]]:
        """With each unique column of theirs. Those that are named after their table come first."""
        unique = (key for key in theirs if not key.is_date and self.keys.is_unique(key))
        keys = sorted(unique, key=lambda key: not (key.meaning.is_own and key.meaning.is_id))
        vias = [via for via in self._undeclared(ours) if not via.is_date]
        return [(via, key) for key in keys for via in vias]

    def _is_known(self, found: Candidate) -> bool:
        """Whether it is named after one of the tables, and so needs no guess from its values."""
        own_keys = (c.meaning for c in self.columns if c.meaning.is_own and c.meaning.is_id)
        return any(map(found.meaning.refers_to, own_keys))

    def _uses_most(self, via: Candidate, key: Candidate) -> bool:
        ours, theirs = self.keys.values(via), self.keys.values(key)
        if self._is_known(via) or self.keys.common([via], [key]) < theirs.count / 2:
            return False
        if key.meaning.is_id and (via.meaning.is_id or via.meaning.is_person):
            return True
        low, high = theirs.low or 0, theirs.high or 0
        gap = max((ours.low or 0) - low, high - (ours.high or 0))
        is_like_named = via.meaning.is_id or not any(c.meaning.is_id for c in self._beside(via))
        return (
            is_like_named
            and ours.repeat
            and theirs.count >= _MANY
            and gap <= _MARGIN * (high - low)
        )

    def _beside(self, found: Candidate) -> list[Candidate]:
        """The table's other columns that refer to something, going by their names."""
        return [c for c in self.columns if c.table == found.table and not c.meaning.is_own]


def _are_comparable(first: Candidate, second: Candidate) -> bool:
    return (kind(first.type) is Kind.INTEGER) == (kind(second.type) is Kind.INTEGER)
