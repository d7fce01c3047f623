"""Verify that rewritten SQL keeps each row to one person, whatever the analyzer concluded.

    FROM orders o CROSS JOIN visits v WHERE o.id = v.id     accepted: both rows are of one person
    FROM orders o CROSS JOIN visits v WHERE o.id = v.room   InternalError

It reads the tree that is printed for DuckDB or translated for another engine, and none of the
marks that the analyzer left on it. It trusts the schema, and that no value of a referenced key
belongs to two people, which is tested for each version of a source. It does not show that no row
can fail, or that ties in an order are settled by value.
"""

from sqlglot import exp

from dpsql.kernel.checker.grammar import require_grammar
from dpsql.kernel.checker.origins import Ids
from dpsql.kernel.checker.queries import read_query
from dpsql.kernel.checker.scope import PERSON, Relation, Scope
from dpsql.kernel.faults import require
from dpsql.policy.schema import Schema
from dpsql.sql.types import fold
from dpsql.sql.views import names_in


def check(
    query: exp.Select, schema: Schema, *, anonymous: bool = False, left_out: str | None = None
) -> None:
    """Raise InternalError unless each row depends on the stored rows of one person alone.

    The column `person` tells who, and may be a row's number if the rows are `anonymous`. Without
    that column, each row is of a different person. The step `left_out` must list, once each and by
    their own rows alone, people who have no row in the query.
    """
    require_grammar(query)
    ids, steps = Ids(schema), dict[str, Relation]()
    later = [fold(step.alias) for step in query.ctes]
    for step in query.ctes:
        require(set(later).isdisjoint(map(fold, names_in(step))), "a step reads a later one")
        require(later[0] not in steps, "two steps have one name")
        steps[later.pop(0)] = read_query(step.this, Scope(ids, steps))
    rows = read_query(query, Scope(ids, steps))
    require(rows.private, "the rows are of nobody")
    if PERSON in rows.columns:
        require(ids.tells_person(rows.columns[PERSON]), "`person` is not each row's person")
    else:
        require(rows.single, "a person may have several rows, and nothing tells whose they are")
    numbers = {name for name, origin in rows.columns.items() if origin and origin.is_number}
    require(numbers <= ({PERSON} if anonymous else set()), "a row's number is used as a value")
    if left_out:
        listed = steps.get(fold(left_out))
        once = listed and listed.single and ids.tells_person(listed.columns.get(PERSON))
        require(once, "the people who are left out are not listed once each")
        require(_drops_listed(query, left_out), "people who are left out may still have rows")


def _drops_listed(query: exp.Select, step: str) -> bool:
    """Whether its last join is ANTI JOIN step ON the row's person = step.person."""
    person = next((item.unalias() for item in query.selects if item.output_name == PERSON), None)
    match query.args.get("joins"):
        case [*_, exp.Join(kind="ANTI", this=exp.Table(db="") as table) as join] if person:
            on = person.eq(exp.column(PERSON, table.alias, quoted=True))
            return table.name == step and join.args["on"] == on
    return False
