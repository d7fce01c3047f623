"""Find the column that names the person from how the tables hang together, in any language.

People are what the most tables lead to. Orders lead to customers and lines to orders, while
products are reached from lines alone. What the shape cannot tell apart is left to the owner.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dpsql.owner.drafting.keys import Keys
from dpsql.owner.drafting.links import Links
from dpsql.owner.drafting.profile import ENOUGH, Candidate
from dpsql.owner.looks import EMAILS, OFFICIAL, look_of
from dpsql.sql.types import fold

_FEW = 100  # values. So few, above ten times as many, may be regions and not people.
_PERSONAL = 1.5  # what a column of unique email addresses is worth, in tables


@dataclass(frozen=True)
class Reach:
    """What would follow if a column were the unit."""

    unit: Candidate
    copies: frozenset[Candidate]  # the unit in each table that has it
    tables: Sequence[str]

    @property
    def is_shared(self) -> bool:
        return len(self.copies) > 1


@dataclass(frozen=True)
class Shape:
    likely: Sequence[Reach]  # the likeliest first
    proposed: Candidate | None  # if one ties all tables to it and has no rival


def shape_of(
    tables: Mapping[str, Sequence[Candidate]],
    public: Sequence[Candidate],
    links: Links,
    reach: Callable[[Candidate], Reach],
) -> Shape:
    """`tables` are those of which the owner has said nothing."""
    keys, columns = links.keys, [c for each in tables.values() for c in each]
    found = list[Reach]()
    possible = [c for c in columns if _may_be_unit(c, columns, public, links)]
    for c in sorted(possible, key=lambda c: -keys.values(c).count if keys.is_unique(c) else 0):
        if not any(c in other.copies for other in found):
            found.append(reach(c))
    found = [each for each in found if each.is_shared or _may_name_owner(each, keys)]

    def score(each: Reach) -> float:
        """A table that only lists the things, or holds the only copy, is no sign of people."""
        if not keys.is_unique(each.unit):
            return len(each.tables) if each.is_shared else max(len(each.tables) - 1, 1)
        is_personal = any(_is_personal(c) and keys.is_unique(c) for c in tables[each.unit.table])
        return len(each.tables) - 1 + _PERSONAL * is_personal

    def is_rich(each: Reach) -> bool:
        return keys.is_unique(each.unit) or keys.has(each.unit, _FEW)

    found.sort(key=lambda each: (-score(each), not each.is_shared, not _is_marked(each.unit)))
    likely = [each for each in found if _is_marked(each.unit) or (each.is_shared and is_rich(each))]
    if not likely or not (best := likely[0]).is_shared or len(best.tables) < len(tables):
        return Shape(likely, None)
    size = keys.values(best.unit).count

    def is_rival(other: Reach) -> bool:
        if other.is_shared and size < _FEW and keys.has(other.unit, 10 * size):
            return True
        if not other.is_shared and not keys.has(other.unit, _FEW) and len(best.copies) > 2:
            return False  # a category
        return score(other) >= score(best) and _is_marked(other.unit) >= _is_marked(best.unit)

    # Tables share amounts too, but seldom three that differ, and no table lists amounts.
    layouts = {tuple(fold(c.name) for c in tables[copy.table]) for copy in best.copies}
    is_evident = _is_marked(best.unit) or keys.is_unique(best.unit) or len(layouts) > 2
    is_alone = not any(is_rival(other) for other in found if other is not best)
    return Shape(likely, best.unit if is_evident and is_alone else None)


def _may_name_owner(each: Reach, keys: Keys) -> bool:
    """Whether a column that only one table has may still say whose that table's rows are."""
    if keys.is_unique(each.unit):
        return len(each.tables) == 1 and _is_marked(each.unit)
    return _is_marked(each.unit) or keys.has(each.unit, _FEW)


def _may_be_unit(
    found: Candidate, columns: Sequence[Candidate], public: Sequence[Candidate], links: Links
) -> bool:
    is_key = links.is_referred_to(found) or (found.is_plain and found.meaning.is_id)
    if not (is_key or found.may_be_id) or found.meaning.is_thing:
        return False
    if links.is_declared(found):  # what it refers to is tried in its place
        return False
    is_shared = sum(fold(c.name) == fold(found.name) for c in columns) > 1
    if not (is_shared or _is_marked(found) or found.variety >= _FEW or links.keys.is_unique(found)):
        return False
    if not links.keys.has(found, ENOUGH) and not links.is_referred_to(found):
        return False
    return not any(any(find([found], public)) for find in (links.by_name, links.by_values))


def _is_marked(found: Candidate) -> bool:
    """Whether its name or its cells show that it is an id of something."""
    return found.meaning.is_id or _is_personal(found) or found.is_code


def _is_personal(found: Candidate) -> bool:
    by_look = found.is_text and look_of(found.cells) in (EMAILS, OFFICIAL)
    return by_look or (found.meaning.is_personal and found.may_be_id)
