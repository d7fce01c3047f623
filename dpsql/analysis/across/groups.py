"""List the groups of a noisy table, with help from the public rows that it is joined to."""

from collections.abc import Sequence
from typing import cast

from sqlglot import exp

from dpsql.analysis.relations import Uses
from dpsql.analysis.rows.workspace import Workspace
from dpsql.analysis.values.domains import Domain, key_domains, listed_keys
from dpsql.analysis.values.equalities import equalities
from dpsql.analysis.values.facts import Facts, Listed, computed
from dpsql.sql.trees import Expr, to_sql, unqualified
from dpsql.sql.views import sources_in


def domains_of(keys: Sequence[Expr], facts: Facts, uses: Uses, work: Workspace) -> list[Domain]:
    """Where a table is used once, only the groups that can match there are measured."""
    if uses.count == 1 and uses.joins:
        columns, outside = uses.joins[0]
        same = {column: computed(keys[place], facts) for place, column in columns.items()}
        narrowed = key_domains(keys, (outside | facts).with_origins(same))
        if listed_keys(narrowed) == len(keys):
            return narrowed
    own = key_domains(keys, facts)
    if listed_keys(own) == len(keys) or uses.count == 1:
        return own

    # Its other uses see all its groups, so the filters of one must not narrow them.
    borrowed: dict[Expr, Expr] = {}
    for columns, outside in uses.joins:
        pairs = equalities(outside.conditions)
        for place, column in columns.items():
            for other in (b if a == column else a for a, b in pairs if column in (a, b)):
                origin = outside.origin(other)
                unlisted = not any(place in domain.positions for domain in own)
                if unlisted and isinstance(origin, Listed) and sources_in(origin.source):
                    borrowed.setdefault(keys[place], other)
                    facts = facts.with_origins({other: origin})
    found = key_domains(keys, facts.given(*(_equal(*pair) for pair in borrowed.items())))
    if listed_keys(found) < len(keys):
        return own
    for key, other in borrowed.items():
        (table,) = sources_in(cast(Listed, facts.origin(other)).source)
        work.notes.append(
            f"The groups of {to_sql(unqualified(key))} are the values of {table}.{other.name}. "
            "Rows with any other value belong to no group."
        )
    return found


def _equal(first: Expr, second: Expr) -> Expr:
    return exp.EQ(this=first.copy(), expression=second.copy())
