"""Drop the DISTINCT from the lookup of a foreign key's person, where it can remove no row.

A key that is listed twice must not double the rows that refer to it. But most keys are unique,
and making them so takes longer than the rest of a query.
"""

from collections.abc import Callable, Sequence

from sqlglot import exp

from dpsql.sql.data import SOURCES
from dpsql.sql.trees import Expr, find_all

_ONE_TABLE = {"expressions", "from_", "where", "distinct"}


def drop_needless_distinct(query: Expr, has_key: Callable[[str, Sequence[str]], bool]) -> None:
    """In place, wherever one table is filtered and the columns of a unique key are selected."""
    for distinct in find_all(query, exp.Distinct):
        if not isinstance(inner := distinct.parent, exp.Select) or distinct.args.get("on"):
            continue
        if {name for name, part in inner.args.items() if part} | {"where"} != _ONE_TABLE:
            continue
        table, items = inner.args["from_"].this, (item.unalias() for item in inner.expressions)
        own = [c.name for c in items if isinstance(c, exp.Column) and c.table == table.alias]
        stored = isinstance(table, exp.Table) and table.db == SOURCES
        if stored and not table.args.get("joins") and has_key(table.name, own):
            distinct.pop()
