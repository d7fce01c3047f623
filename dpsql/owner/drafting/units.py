"""Find the column that names the person: as the owner calls it, or as its name suggests."""

import re
import shlex
from collections.abc import Sequence

from dpsql.errors import PolicyError, did_you_mean
from dpsql.owner.drafting.dialog import Dialog
from dpsql.owner.drafting.profile import Candidate
from dpsql.sql.types import fold

_NONE = "none"


def named_units(name: str, columns: Sequence[Candidate]) -> list[Candidate]:
    """The columns that `COLUMN` or `TABLE.COLUMN` stands for."""
    found = [c for c in columns if fold(name) in (fold(c.name), fold(str(c)))]
    if not found:
        near = did_you_mean(name, (c.name for c in columns))
        raise PolicyError(f"No private table has a column `{name}` of numbers or text. {near}")
    if all(c.meaning.is_like(found[0].meaning) for c in found):
        return found
    persons = [c for c in found if c.meaning.is_person]  # of users.id and orders.id
    if len(persons) != 1:
        options = " or ".join(f"`{c}`" for c in found)
        raise PolicyError(f"`{name}` may be another thing in each table. Write {options}.")
    return persons


def several_kinds(kinds: Sequence[Candidate]) -> PolicyError:
    options = "".join(f"\n    --unit {shlex.quote(str(c))}" for c in kinds)
    return PolicyError(
        "A policy protects one kind of person, and several columns may name one. Run this on "
        f"a terminal, or add one of:{options}"
    )


def asked_units(
    columns: Sequence[Candidate],
    dialog: Dialog,
    likely: Sequence[Candidate] = (),
    default: Candidate | None = None,
) -> list[Candidate]:
    likely = (likely or [c for c in columns if c.meaning.is_id])[:8]
    question = f"Which column names the person? Write COLUMN, TABLE.COLUMN or {_NONE}."
    question += f" Likely: {', '.join(map(str, likely))}." if likely else ""
    while (answer := dialog.enter(question, str(default or _NONE))) != _NONE:
        try:
            return named_units(answer, columns)
        except PolicyError as error:
            dialog.tell(str(error))
    return []


def units_like(units: Sequence[Candidate], columns: Sequence[Candidate]) -> list[Candidate]:
    """Those of one table's columns that are named like a unit, the closest first."""
    found = [
        c
        for c in columns
        if any(
            c.meaning.refers_to(unit.meaning) and (c.meaning.is_id or _is_alias(c, unit))
            for unit in units
        )
    ]
    return sorted(found, key=lambda c: (len(c.meaning.thing), not c.meaning.is_id))


def people(columns: Sequence[Candidate]) -> list[Candidate]:
    """One column for each kind of person that the names suggest, the likeliest first."""
    named = [c for c in columns if c.meaning.is_person and _looks_like_id(c)]
    kinds = list[Candidate]()
    for c in sorted(named, key=lambda c: (len(c.meaning.thing), not c.meaning.is_own)):
        if not any(c.meaning.refers_to(other.meaning) for other in kinds):
            kinds.append(c)
    return kinds


def households(columns: Sequence[Candidate]) -> list[Candidate]:
    named = (c for c in columns if c.meaning.is_household and _looks_like_id(c))
    return sorted(named, key=lambda c: (len(c.meaning.thing), not c.meaning.is_own))


def _is_alias(found: Candidate, unit: Candidate) -> bool:
    return fold(found.name) == fold(unit.name) or _looks_like_id(found)


def _looks_like_id(found: Candidate) -> bool:
    """A bare `customer` may be one, but not `student` = yes or no, nor `visitors`, a number."""
    if found.meaning.is_id:
        return True
    is_bare = len(found.meaning.thing) == 1 and not re.search(r"[s\d]$", fold(found.name))
    return found.is_plain and is_bare and found.variety > min(20, len(found.cells) / 4)
