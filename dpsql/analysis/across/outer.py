"""Keep a correlated subquery from seeing another person's spelling of a value.

The engine runs such a subquery once for all enclosing rows whose values are equal, on the first of
them that it meets. 0.0 and −0.0 are equal, as are 1 month and 30 days, yet can be told apart.
A join in parentheses that names an outer column is run in the same way.
"""

from collections.abc import Iterator

from sqlglot import exp

from dpsql.analysis.refusal import refusal
from dpsql.analysis.values.binder import Types
from dpsql.sql.keys import one_spelling
from dpsql.sql.trees import Expr, find_all
from dpsql.sql.types import NULL_TYPE, Kind, kind


def spell_outer_columns(query: exp.Select, types: Types) -> exp.Select:
    """The query, changed in place so that its subqueries take one spelling of each outer value."""
    homes = {alias.name: list(_enclosing(alias)) for alias in find_all(query, exp.TableAlias)}
    for column in find_all(query, exp.Column):
        type_ = types.get(column, NULL_TYPE)  # our own columns are only ever compared
        here = next(_enclosing(column))
        if type_ == NULL_TYPE or any(here is home for home in homes.get(column.table, ())):
            continue
        if kind(type_) in (Kind.INTERVAL, Kind.OTHER):
            reason = f"a subquery cannot take a value of type {type_} from a private row"
            raise refusal(reason, column, "Make a number of it first, as with epoch(...).")
        if kind(type_) is Kind.FLOAT:
            column.replace(one_spelling(column, type_))
    return query


def _enclosing(node: Expr) -> Iterator[Expr]:
    """The joins in parentheses around a node, from the inside out, and then its SELECT."""
    while (parent := node.parent) is not None and not isinstance(node, exp.Select):
        if isinstance(parent, exp.Subquery) and node.arg_key == "this" and node.args.get("joins"):
            yield parent
        node = parent
    yield node
