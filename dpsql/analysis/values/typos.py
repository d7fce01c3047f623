"""Tell of texts that a query looks for in a column whose declared values lack them."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from dpsql.analysis.values.facts import Facts
from dpsql.errors import did_you_mean
from dpsql.sql.trees import Expr, nodes, to_sql
from dpsql.sql.types import Kind

_MAX_SEARCHED = 1000  # declared values, for one that is spelt alike


def typos(trees: Iterable[Expr], facts: Facts) -> Iterator[str]:
    """A note for each such column. Noise would else pass for a few rows that match."""
    texts: dict[Expr, list[Expr]] = {}
    for node in (node for tree in trees for node in nodes(tree)):
        if isinstance(node, exp.EQ | exp.NEQ | exp.In):
            sides = list(node.iter_expressions())
            if strings := [side for side in sides if side.is_string]:
                for side in (each for each in sides if isinstance(each, exp.Column)):
                    texts.setdefault(side, []).extend(strings)
    for column, sought in texts.items():
        stored = facts.stored(column)
        if not (stored and stored.declared.values and facts.kind(column) is Kind.TEXT):
            continue
        declared = set(map(str, stored.declared.values))
        if stray := next((text for text in sought if text.name not in declared), None):
            hint = did_you_mean(
                stray.name, sorted(declared) if len(declared) <= _MAX_SEARCHED else ()
            )
            yield f"{to_sql(stray)} is not a declared value of {column.name}. {hint}".rstrip()
