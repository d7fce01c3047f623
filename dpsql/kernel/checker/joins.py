"""Join tables, keeping track of which are held to one person.

Private tables that are tied to each other form a party. A party is bound if it is also tied to an
enclosing row, whose person it then has. Otherwise it is free, and ranges over all people.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from dpsql.kernel.checker.scope import Relation, Tie
from dpsql.kernel.faults import require


@dataclass(frozen=True)
class Joined:
    tables: Mapping[str, Relation]
    ties: tuple[Tie, ...] = ()
    single: bool = True  # as of a Relation

    def parties(self) -> list[set[str]]:
        """A bound one includes the aliases outside to which it is tied."""
        found = [{alias} for alias, table in self.tables.items() if table.private]
        for tie in self.ties:
            merged = set(tie).union(*(party for party in found if not party.isdisjoint(tie)))
            found = [*(party for party in found if party.isdisjoint(tie)), merged]
        return found

    def free(self) -> list[set[str]]:
        return [party for party in self.parties() if party <= self.tables.keys()]

    def unbound(self) -> "Joined":
        return replace(self, ties=tuple(t for t in self.ties if self.tables.keys() >= set(t)))


def inner(left: Joined, right: Joined, on: Iterable[Tie]) -> Joined:
    """Its parties may still be tied by a later condition."""
    tables = {**left.tables, **right.tables}
    return Joined(tables, (*left.ties, *right.ties, *on), left.single and right.single)


def one_sided(left: Joined, right: Joined, on: Iterable[Tie], join: int) -> Joined:
    """A left, semi or anti join: no row's match may be decided by another person's rows.

    Its condition can be false on a row that is kept, so it ties no two tables of the left.
    """
    matched, ties = replace(right, ties=(*right.ties, *on)), list[Tie]()
    require(not matched.free(), "an outer, semi or anti join looks at other people's rows")
    for party in matched.parties():
        anchor = min(party & left.tables.keys() or party - right.tables.keys())
        ties += [(alias, anchor) for alias in party & right.tables.keys()]
    return inner(left, Joined(_padded(right, join, "right"), single=right.single), ties)


def full(left: Joined, right: Joined, on: Iterable[Tie], join: int) -> Joined:
    """Both sides are public, or each is one party and the condition ties the two."""
    both = inner(left, right, on).unbound()  # a side's tie to an outer row drops no row here
    counts = {len(rows.unbound().parties()) for rows in (left, right, both)}
    require(counts in ({0}, {1}), "a full join looks at other people's rows")
    return Joined(_padded(left, join, "left") | _padded(right, join, "right"), both.ties, False)


def _padded(rows: Joined, join: int, side: str) -> dict[str, Relation]:
    tables, mark = {}, {(join, side)}
    for alias, table in rows.tables.items():
        columns = {n: o and replace(o, padded=o.padded | mark) for n, o in table.columns.items()}
        tables[alias] = replace(table, columns=columns)
    return tables
