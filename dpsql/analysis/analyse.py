"""The analyzer's entry: a query becomes a relation that may be shown, or it is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dpsql.analysis.aggregate import aggregate
from dpsql.analysis.aggregation import Private
from dpsql.analysis.allow import allow
from dpsql.analysis.binder import Binder
from dpsql.analysis.parse import parse
from dpsql.analysis.refusal import refusal
from dpsql.analysis.relations import Public, Relation, Released
from dpsql.analysis.resolve import Clauses, Scope, resolve
from dpsql.analysis.scan import columns, scan
from dpsql.errors import did_you_mean
from dpsql.policy.schema import Schema
from dpsql.sql.trees import select
from dpsql.sql.types import fold


@dataclass(frozen=True)
class Analysis:
    relation: Public | Released
    names: tuple[str, ...]  # of the columns, as plain DuckDB gives them


def analyse(text: str, parameters: Sequence[object], schema: Schema, binder: Binder) -> Analysis:
    query = allow(parse(text, parameters))
    source, scope = _source(query, schema)
    clauses = resolve(query, scope)
    names = binder.names(text, parameters)
    if len(names) != len(clauses.items):
        raise refusal(
            "this query could be read in two ways", hint="Give each column a name with AS."
        )
    match _select(source, clauses, binder):
        case Private() as rows:
            hint = f"Ask about many people at once, as in  SELECT COUNT(*) FROM {rows.table}"
            reason = f"this would show rows of `{rows.table}`, which describe single people"
            raise refusal(reason, query.expressions[0], hint)
        case relation:
            return Analysis(relation, tuple(names))


def _source(query: exp.Select, schema: Schema) -> tuple[Public | Private, Scope]:
    if not (clause := query.args.get("from_")):
        return Public(select([]), ()), Scope("", {})
    table = clause.this
    if not isinstance(table, exp.Table) or not (entry := schema.get(fold(table.name))):
        known = [entry.table.name for entry in schema.values()]
        hint = did_you_mean(table.name, known) or f"The tables are {', '.join(known)}."
        raise refusal(f"the policy has no table `{table.name}`", table, hint)
    names = {fold(found.name): column for column, found in columns(entry).items()}
    return scan(entry, schema), Scope(fold(table.alias_or_name), names)


def _select(source: Public | Private, clauses: Clauses, binder: Binder) -> Relation:
    match source:
        case Public():
            return Public(clauses.over(source.query), source.tables)
        case Private() if clauses.keys is not None:
            return aggregate(source, clauses, binder)
        case Private() if clauses.distinct:
            keys = list(dict.fromkeys(clauses.items))
            return aggregate(source, replace(clauses, keys=keys, distinct=False), binder)
        case Private():
            return source
