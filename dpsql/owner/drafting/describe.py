"""Put together what a draft says of one table."""

from collections.abc import Collection, Mapping, Sequence

from dpsql.owner.drafting.identifiers import why_identifier
from dpsql.owner.drafting.privacy_unit import Decision
from dpsql.owner.drafting.profile import Candidate
from dpsql.owner.drafting.spoiled import spoiled
from dpsql.owner.drafting.text import DraftColumn, DraftTable
from dpsql.owner.reader import Opened
from dpsql.owner.words import words
from dpsql.policy.model import Nobody


def describe(
    opened: Opened,
    candidates: Sequence[Candidate],
    decision: Decision | None,
    joined_on: Collection[Candidate],
    types: Mapping[Candidate, str],
) -> DraftTable:
    """A column that tables are `joined_on` is never hidden, as no query could then join them."""
    table, source = opened.table, opened.source
    is_public = decision is not None and isinstance(decision.privacy_unit, Nobody)
    suspects = [] if is_public else [c for c in candidates if c not in joined_on and not c.is_date]
    hidden = {c.name: why for c in suspects if (why := why_identifier(c))}
    if len(hidden) == len(opened.types):  # a table must show a column
        del hidden[next(iter(hidden))]
    ids = {c.name for c in candidates if c in joined_on or words(c.name)[-1] in ("id", "key")}
    ids |= {c.name for c in decision.columns} if decision else set()
    pins = {name: opened.types[name] for name in source.guessed_types}
    pins |= {declared.name: declared.type for declared in table.columns.values() if declared.type}
    pins |= {c.name: types[c] for c in candidates if c in types}
    columns = [
        DraftColumn(name, pins.get(name, type_), name in pins, name in ids, hidden.get(name))
        for name, type_ in opened.types.items()
    ]
    settings = source.format.settings()
    doubts = [decision.doubt] if decision and decision.doubt else []
    guessed = set(source.guessed_types) - ids - hidden.keys()
    doubts += filter(None, (spoiled(c, types.get(c)) for c in candidates if c.name in guessed))
    if unsettled := sorted(set(source.guessed_settings) - {setting.key for setting in settings}):
        doubts.append(f"Its files differ in {' and '.join(unsettled)}, so that is not pinned.")
    if "skip" in source.guessed_settings and set(opened.types.values()) == {"VARCHAR"}:
        doubts.append("It has only text, so see that its columns' names are not a person's row.")
    unit, reason = (decision.privacy_unit, decision.reason) if decision else (None, "")
    return DraftTable(table.name, table.source, unit, reason, settings, columns, doubts)
