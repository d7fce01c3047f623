"""Tell the owner which options settle the tables that nothing ties to a person."""

import shlex
from collections.abc import Mapping, Sequence

from dpsql.errors import PolicyError
from dpsql.owner.drafting.privacy_unit import Decision
from dpsql.owner.drafting.shape import Reach
from dpsql.policy.model import Unit

_MOST_LIKELY = 4


def undecided(
    names: Sequence[str], decided: Mapping[str, Decision], likely: Sequence[Reach]
) -> PolicyError:
    table = shlex.quote(names[0]) if len(names) == 1 else "TABLE"
    unit = next((d.columns[0] for d in decided.values() if isinstance(d.privacy_unit, Unit)), None)
    ways = {
        f"--public {table}": "the rows are about nobody, and analysts may read them all",
        f"--one-row-per-person {table}": "each row is a different person",
        f"--unit {table}.COLUMN": "the column names the person",
    }
    if decided or len(names) > 1:
        ways[f"--leave-out {table}"] = "the policy does without it"
    problem = f"Nothing says whose the rows of {', '.join(names)} are"
    problem += f", as no key leads from there to the unit, {unit}." if unit else "."
    add = "add one of" if len(names) == 1 else "add for each one of"
    if not likely:
        return PolicyError(f"{problem} Run this on a terminal, or {add}:{_aligned(ways)}")
    units = {
        f"--unit {shlex.quote(str(each.unit))}": f"would settle {', '.join(each.tables)}"
        for each in likely[:_MOST_LIKELY]
    }
    return PolicyError(
        f"{problem} If one of these columns names the person, add it:{_aligned(units)}\n"
        f"For a table that this does not settle, add one of:{_aligned(ways)}"
    )


def _aligned(ways: Mapping[str, str]) -> str:
    return "".join(f"\n    {way:{max(map(len, ways))}}  # {when}" for way, when in ways.items())
