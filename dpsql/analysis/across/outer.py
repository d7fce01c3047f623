"""Keep a correlated subquery from seeing another person's spelling of a value.

DuckDB runs such a subquery once for all enclosing rows whose values are equal, on the first of
them that it meets. 0.0 and −0.0 are equal, as are 1 month and 30 days, yet can be told apart.
"""

from sqlglot import exp

from dpsql.analysis.refusal import refusal
from dpsql.analysis.values.binder import Types
from dpsql.sql.keys import one_spelling
from dpsql.sql.trees import Expr
from dpsql.sql.types import NULL_TYPE, Kind, kind


def spell_outer_columns(query: exp.Select, types: Types) -> exp.Select:
    """The query, changed in place so that its subqueries take one spelling of each outer value."""
    homes = {alias.name: _home(alias) for alias in query.find_all(exp.TableAlias)}
    for column in list(query.find_all(exp.Column)):
        type_ = types.get(column, NULL_TYPE)  # our own columns are only ever compared
        if type_ == NULL_TYPE or _home(column) is homes.get(column.table):
            continue
        if kind(type_) in (Kind.INTERVAL, Kind.OTHER):
            reason = f"a subquery cannot take a value of type {type_} from a private row"
            raise refusal(reason, column, "Make a number of it first, as with epoch(...).")
        if kind(type_) is Kind.FLOAT:
            column.replace(one_spelling(column, type_))
    return query


def _home(node: Expr) -> Expr | None:
    return node.find_ancestor(exp.Select)
