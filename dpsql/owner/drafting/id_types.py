"""Give ids that must be compared one kind of type, or their tables could not be joined."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest

from dpsql.owner.drafting.keys import Keys
from dpsql.owner.drafting.privacy_unit import Decision
from dpsql.owner.drafting.profile import Candidate
from dpsql.sql.types import NUMBERS, Kind, kind


def common_types(
    decisions: Iterable[Decision], keys: Keys, pinned: Mapping[Candidate, str]
) -> dict[Candidate, str]:
    """More types to pin. As integers, 007 in one file and 7 in another are one person."""
    groups: dict[Candidate | None, list[Candidate]] = {}
    for decision in decisions:
        for found, key in zip_longest(decision.columns, decision.key):
            groups.setdefault(key, [key] if key else []).append(found)
    types: dict[Candidate, str] = {}
    for group in groups.values():
        kinds = {c: kind(pinned.get(c, c.type)) for c in group}
        texts = [c for c in group if kinds[c] not in NUMBERS]
        if not texts or len(set(kinds.values())) == 1:
            continue
        if all(map(keys.all_are_integers, texts)):
            types |= dict.fromkeys(texts, "BIGINT")
        else:
            types |= {c: "VARCHAR" for c in group if kinds[c] is not Kind.TEXT}
    return types
