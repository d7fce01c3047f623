"""Select from rows, giving a relation of the same people."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dpsql.analysis.names.scope import column_names
from dpsql.analysis.refusal import refusal
from dpsql.analysis.relations import PERSON, Id, Relation, Rows
from dpsql.analysis.rows.scan import rows_of
from dpsql.analysis.rows.workspace import Workspace
from dpsql.analysis.values.facts import Origin, computed
from dpsql.errors import RefusedError
from dpsql.sql.data import Field
from dpsql.sql.trees import Expr, aliased, column, named, select


@dataclass(frozen=True)
class Item:
    sql: Expr
    type: str
    origin: Origin
    id: Id | None = None
    finish: Callable[[Expr], Expr] | None = None  # a last step, where TRY can be put around it
    copy_of: Expr | None = None  # the expression whose value it has on every row


def plain_items(trees: Sequence[Expr], rows: Rows, work: Workspace) -> list[Item]:
    """Items for scalar expressions."""
    work.learn(trees)
    return [
        Item(
            work.value(tree),
            type_,
            computed(work.typed(tree, type_), rows.facts),
            rows.id_of(tree),
            copy_of=tree,
        )
        for tree, type_ in zip(trees, work.results(trees), strict=True)
    ]


def relation_of(
    rows: Rows, items: Sequence[Item], names: Sequence[str], work: Workspace, **clauses: object
) -> Relation:
    if rows.unmatched:
        raise unmatched_rows(next(iter(rows.unmatched)))
    person = rows.private and rows.private.person
    pairs = list(zip(items, names, strict=True))
    unit = [named(person, PERSON)] if person else []
    query = rows.select([*(named(item.sql, name, quoted=True) for item, name in pairs), *unit])
    for name, clause in clauses.items():
        query.set(name, clause)
    if any(item.finish for item in items):
        alias = work.fresh("lists")
        last = (
            named(item.finish(column(name, alias)), name, quoted=True)
            if item.finish
            else column(name, alias)
            for item, name in pairs
        )
        query = select([*last, *(column(PERSON, alias) for _ in unit)], aliased(query, alias))
    fields = tuple(Field(name, item.type) for item, name in pairs)
    origins, ids = tuple(item.origin for item in items), tuple(item.id for item in items)
    copies = [item.copy_of for item in items]
    composite = {
        tuple(map(copies.index, columns)): found
        for columns, found in rows.ids.items()
        if len(columns) > 1 and all(each in copies for each in columns)
    }
    return Relation(
        query, fields, origins, ids, rows.facts, rows.private, rows.most, composite=composite
    )


def layer(
    rows: Rows, trees: Sequence[Expr], items: Sequence[Item], work: Workspace, **clauses: object
) -> tuple[Rows, dict[Expr, Expr]]:
    """The rows of a subquery that computes an item for each tree, and the column of each tree."""
    names = column_names(
        tree.name if isinstance(tree, exp.Column | exp.Anonymous) else None for tree in trees
    )
    relation = work.settled(relation_of(rows, items, names, work, **clauses))
    rows, columns = rows_of(relation, work.fresh("rows"), work)
    return rows, dict(zip(trees, columns, strict=False))


def unmatched_rows(at: Expr) -> RefusedError:
    reason = "the public rows that this outer join leaves unmatched depend on everybody's rows"
    hint = (
        "Group by public columns in this very query, with aggregates that skip those rows,\n"
        "such as COUNT(a private column), or use an inner join."
    )
    return refusal(reason, at, hint)
