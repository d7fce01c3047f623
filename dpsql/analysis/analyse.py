"""The analyzer's entry: a query becomes noisy tables and SQL on them, or it is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation
from dpsql.analysis.names.resolve import Resolver
from dpsql.analysis.names.scope import Aliases
from dpsql.analysis.query import Query, Select, Table
from dpsql.analysis.refusal import refusal
from dpsql.analysis.relations import PrivacyUnit
from dpsql.analysis.rows.build import build
from dpsql.analysis.rows.workspace import Context, Workspace
from dpsql.analysis.syntax.allow import allow
from dpsql.analysis.syntax.parse import parse
from dpsql.analysis.values.binder import Binder
from dpsql.analysis.work.bound import bound_work
from dpsql.analysis.work.texts import limit_texts
from dpsql.errors import RefusedError
from dpsql.policy.model import Nobody
from dpsql.policy.schema import Schema
from dpsql.sql.trees import Expr
from dpsql.sql.views import Views, source_table


@dataclass(frozen=True)
class Analysis:
    query: Expr  # on public tables, noisy tables and views
    names: tuple[str, ...]  # of its columns, as plain SQL gives them
    aggregations: tuple[Aggregation, ...] = ()  # each after those that it reads
    views: Views = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def analyse(
    text: str,
    parameters: Sequence[object],
    schema: Schema,
    binder: Binder,
    *,
    can_select: bool = True,
    naive: bool = False,
) -> Analysis:
    """A `naive` engine works out a correlated subquery or a moving frame anew for each row."""
    tree = allow(parse(text, parameters))
    resolver = Resolver(
        schema, fresh := Aliases(name for each in schema.values() for name in each.stored)
    )
    query = resolver.query(tree)
    limit_texts(tree, query)
    names = tuple(binder.names(text, parameters))
    if len(names) != len(query.names):
        hint = "Give each column a name with AS."
        raise refusal("this query could be read in two ways", hint=hint)
    if all(table.entry.table.privacy_unit == Nobody() for table in resolver.tables):
        return Analysis(_on_sources(tree, resolver.tables), names)

    work = Workspace(schema, binder, fresh, can_select)
    relation = build(query, Context(work, build, work.no_facts, shown=True))
    if relation.private:
        raise _single_people(query, relation.private)
    work.rehearse()
    aggregations: dict[str, Aggregation] = {}
    for each in [draft.describe() for draft in work.noisy.values()]:
        aggregations[each.name] = bound_work(each, aggregations, work, naive=naive)
    assert isinstance(relation.query, exp.Table)
    answer = work.views.pop(relation.query.name)
    return Analysis(answer, names, tuple(aggregations.values()), work.views, tuple(work.notes))


def _on_sources(tree: Expr, tables: Sequence[Table]) -> Expr:
    """A query on public tables alone runs as it is written."""
    names = {table.written.this.meta["start"]: table.entry.table.name for table in tables}
    for node in list(tree.find_all(exp.Table)):
        if name := names.get(node.this.meta.get("start")):
            node.set("this", source_table(name).this)
            node.set("db", source_table(name).args["db"])
    return tree


def _single_people(query: Query, unit: PrivacyUnit) -> RefusedError:
    if isinstance(query, Select) and (query.keys or query.distinct):
        at = exp.Tuple(expressions=[key.copy() for key in query.keys or query.items])
        hint = "Group by something that many people share."
        return refusal("each row of this answer would describe one person", at, hint)
    hint = f"Ask about many people at once, as in  SELECT COUNT(*) FROM {unit.table}"
    reason = f"this would show rows of `{unit.table}`, which describe single people"
    return refusal(reason, next(iter(query.written.expressions), query.written), hint)
