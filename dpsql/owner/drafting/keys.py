"""Count the values of columns that may be keys, and how many of them two tables have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.owner.drafting.profile import Candidate
from dpsql.owner.reader import Reader
from dpsql.sql.trees import aliased, column, combine, named, select, template, try_cast
from dpsql.sql.views import source_table

Columns = tuple[Candidate, ...]  # of one table

_UNIQUE = 0.9  # of a key's rows. A few repeats are for the check to report.
_SIZE = "SELECT count(*), sum(n), min(TRY_CAST(k0 AS DOUBLE)), max(TRY_CAST(k0 AS DOUBLE)) FROM $k"


@dataclass(frozen=True)
class Values:
    """The distinct values of some columns, without NULL."""

    table: exp.Table
    count: int
    rows: int
    low: float | None  # if they are numbers
    high: float | None

    @property
    def is_dense(self) -> bool:
        """Whether they are counted off, so that other small numbers are among them by chance."""
        return self.low is not None and (self.high or 0) - self.low < 10 * self.count

    @property
    def repeat(self) -> bool:
        return self.count < self.rows


@dataclass
class Keys:
    reader: Reader
    _values: dict[Columns, Values] = field(default_factory=dict)
    _common: dict[tuple[Columns, Columns], int] = field(default_factory=dict)

    def values(self, *columns: Candidate) -> Values:
        if columns not in self._values:
            cells = [column(c.name, c.table) for c in columns]
            items = (named(cell, f"k{i}") for i, cell in enumerate(cells))
            known = combine(exp.And, (template("NOT $x IS NULL", x=cell) for cell in cells))
            query = select([*items, template("count(*) AS n")], source_table(columns[0].table))
            query = query.where(known).group_by(*cells)
            table = self.reader.as_table(f"keys_{len(self._values)}", query)
            [(count, rows, low, high)] = self.reader.rows(template(_SIZE, k=table))
            self._values[columns] = Values(table, count, rows or 0, low, high)
        return self._values[columns]

    def has(self, found: Candidate, count: int) -> bool:
        """Whether it has so many values. Its first rows mostly tell."""
        return found.variety >= count or self.values(found).count >= count

    def is_unique(self, key: Candidate) -> bool:
        if key.variety < _UNIQUE * len(key.cells):  # which saves reading it all
            return False
        return self.values(key).count >= _UNIQUE * self.values(key).rows

    def common(self, ours: Sequence[Candidate], theirs: Sequence[Candidate]) -> int:
        """How many of our values they have too."""
        if (pair := (tuple(ours), tuple(theirs))) not in self._common:
            equal = (
                exp.EQ(this=try_cast(column(f"k{i}", "a"), c.type), expression=column(f"k{i}", "b"))
                for i, c in enumerate(theirs)
            )
            query = select([template("count(*)")], aliased(self.values(*ours).table, "a"))
            query = query.join(aliased(self.values(*theirs).table, "b"), on=combine(exp.And, equal))
            [(self._common[pair],)] = self.reader.rows(query)
        return self._common[pair]

    def share(self, ours: Sequence[Candidate], theirs: Sequence[Candidate]) -> float:
        count = self.values(*ours).count
        return self.common(ours, theirs) / count if count else 1.0

    def all_are_integers(self, found: Candidate) -> bool:
        odd = "NOT regexp_full_match(CAST($cell AS VARCHAR), '-?[0-9]{1,18}')"
        cell = column(found.name)
        rows = select([cell], source_table(found.table)).where(template(odd, cell=cell))
        return not self.reader.rows(rows.limit(1))
