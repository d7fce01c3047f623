"""Find a table's foreign key: a column whose values are among the unique ones of another table.

Small whole numbers are among the ids of any large table. So where the names do not agree, such
numbers must be called an id, of no other table, and use half of the keys and hardly any else.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.engines.embedded import load
from dpsql.owner.drafting.profile import Candidate
from dpsql.owner.reader import Reader
from dpsql.sql.data import Data, DataColumn
from dpsql.sql.trees import column, named, select, template, try_cast
from dpsql.sql.types import Kind, kind
from dpsql.sql.views import source_table

_UNIQUE = 0.9  # of a key's rows. A few repeats are for the check to report.
_FOUND_BY_NAME, _FOUND_BY_VALUES = 0.5, 0.95  # of a column's values
_ENOUGH = 20  # values, below which agreement may be chance
_KEY = "SELECT $key AS id, count(*) AS n FROM $table WHERE NOT $key IS NULL GROUP BY 1"
_COMMON = "SELECT count(*) FROM $keys WHERE id IN (SELECT id FROM $wanted)"
_SIZE = "SELECT count(*), sum(n), max(TRY_CAST(id AS DOUBLE)) - min(TRY_CAST(id AS DOUBLE)) FROM $k"


@dataclass(frozen=True)
class Link:
    via: Candidate
    key: Candidate
    by_name: bool


@dataclass(frozen=True)
class _Key:
    values: exp.Table
    count: int
    rows: int
    is_dense: bool


@dataclass
class Links:
    reader: Reader
    columns: Sequence[Candidate]  # of all tables
    _keys: dict[Candidate, _Key] = field(default_factory=dict)
    _shares: dict[tuple[Candidate, Candidate], float] = field(default_factory=dict)

    def by_name(self, ours: Sequence[Candidate], theirs: Sequence[Candidate]) -> Iterator[Link]:
        for via, key in self._pairs(ours, theirs):
            is_id = key.meaning.is_id or (kind(key.type) is Kind.TEXT and not _is_prose(key))
            if not (is_id and via.meaning.refers_to(key.meaning) and self._is_unique(key)):
                continue
            if via.meaning.is_own and not key.meaning.is_own:
                # Orders refer to products. It is the other way only if no two share a product.
                known = self._key(key)
                if known.count < max(known.rows, _ENOUGH):
                    continue
            if self._share(via, key) >= _FOUND_BY_NAME:
                yield Link(via, key, by_name=True)

    def by_values(self, ours: Sequence[Candidate], theirs: Sequence[Candidate]) -> Iterator[Link]:
        keys = [c for c in theirs if _may_be_id(c) and (c.meaning.is_own or not self._is_known(c))]
        for via, key in self._pairs(list(filter(_may_be_id, ours)), keys):
            is_number = kind(key.type) is Kind.INTEGER
            if is_number != (kind(via.type) is Kind.INTEGER):
                continue
            if (is_number and not key.meaning.is_id) or not self._is_unique(key):
                continue
            if self._share(via, key) < _FOUND_BY_VALUES:
                continue
            if not self._key(key).is_dense or self._uses_most(via, key):
                yield Link(via, key, by_name=False)

    def all_are_integers(self, found: Candidate) -> bool:
        odd = "NOT regexp_full_match(CAST($cell AS VARCHAR), '-?[0-9]{1,18}')"
        cell = column(found.name)
        rows = select([cell], source_table(found.table)).where(template(odd, cell=cell))
        return not self.reader.rows(rows.limit(1))

    def _pairs(
        self, ours: Sequence[Candidate], theirs: Sequence[Candidate]
    ) -> list[tuple[Candidate, Candidate]]:
        """Keys that are named after their table come first."""
        keys = sorted(theirs, key=lambda key: not (key.meaning.is_own and key.meaning.is_id))
        return [(via, key) for key in keys for via in ours]

    def _is_known(self, found: Candidate) -> bool:
        """Whether it is named after one of the tables, and so needs no guess from its values."""
        own_keys = (c.meaning for c in self.columns if c.meaning.is_own and c.meaning.is_id)
        return any(map(found.meaning.refers_to, own_keys))

    def _uses_most(self, via: Candidate, key: Candidate) -> bool:
        if not (via.meaning.is_id or via.meaning.is_person) or self._is_known(via):
            return False
        ours, theirs = self._key(via), self._key(key)
        [(found,)] = self.reader.rows(template(_COMMON, keys=theirs.values, wanted=ours.values))
        return bool(found >= max(_FOUND_BY_VALUES * ours.count, theirs.count / 2))

    def _is_unique(self, key: Candidate) -> bool:
        if len(set(key.cells)) < _UNIQUE * len(key.cells):  # which saves reading it all
            return False
        return self._key(key).count >= _UNIQUE * self._key(key).rows

    def _key(self, key: Candidate) -> _Key:
        if key not in self._keys:
            query = template(_KEY, key=column(key.name, key.table), table=source_table(key.table))
            values = self.reader.as_table(f"keys_{len(self._keys)}", query)
            [(count, rows, span)] = self.reader.rows(template(_SIZE, k=values))
            is_dense = span is not None and span < 10 * count
            self._keys[key] = _Key(values, count, rows or 0, is_dense)
        return self._keys[key]

    def _share(self, via: Candidate, key: Candidate) -> float:
        """How many of a column's first values are keys."""
        if (via, key) not in self._shares:
            cells = sorted(set(via.cells))
            load(self.reader.cursor, Data("cells", [DataColumn("cell", "VARCHAR", cells)]))
            wanted = select([named(try_cast(column("cell"), key.type), "id")], "cells")
            query = template(_COMMON, keys=self._key(key).values, wanted=wanted.subquery())
            [(found,)] = self.reader.rows(query)
            self._shares[via, key] = found / len(cells) if cells else 1.0
        return self._shares[via, key]


def _may_be_id(found: Candidate) -> bool:
    return found.is_plain and len(set(found.cells)) >= _ENOUGH and not _is_prose(found)


def _is_prose(found: Candidate) -> bool:
    return any(" " in cell for cell in found.cells)
