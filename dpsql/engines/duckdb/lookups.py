"""Drop the DISTINCT from the lookup of a foreign key's person, where it can remove no row.

A key that is listed twice must not double the rows that refer to it. But most keys are unique,
and making them so takes longer than the rest of a query.
"""

from collections.abc import Callable

from sqlglot import exp

from dpsql.sql.data import SOURCES
from dpsql.sql.trees import Expr, column, find_all, select, template
from dpsql.sql.views import source_table

_ONE_TABLE = {"expressions", "from_", "where", "distinct"}


def drop_needless_distinct(query: Expr, is_unique: Callable[[str, str], bool]) -> None:
    """In place, wherever one table is filtered and a unique column of it is selected first."""
    for distinct in find_all(query, exp.Distinct):
        if not isinstance(inner := distinct.parent, exp.Select) or distinct.args.get("on"):
            continue
        if {name for name, part in inner.args.items() if part} | {"where"} != _ONE_TABLE:
            continue
        table, key = inner.args["from_"].this, inner.expressions[0].unalias()
        stored = isinstance(table, exp.Table) and table.db == SOURCES
        own = isinstance(key, exp.Column) and key.table == table.alias
        if stored and own and not table.args.get("joins") and is_unique(table.name, key.name):
            distinct.pop()


def uniqueness(table: str, name: str) -> Expr:
    """The query that tells whether every row has a value of its own in this column."""
    return select(
        [template("COUNT(*) = COUNT(DISTINCT $key)", key=column(name))], source_table(table)
    )
