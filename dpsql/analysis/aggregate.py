"""Aggregate a private relation across people, which is the only way to release it.

SELECT kind, round(AVG(ms)) FROM events GROUP BY kind HAVING COUNT(*) > 10
→  noisy(key_1 = kind, value_1 = AVG(ms), value_2 = COUNT(*))
   SELECT key_1, round(value_1) FROM noisy WHERE value_2 > 10
"""

from dataclasses import replace

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Key, Private
from dpsql.analysis.binder import Binder, infer, types_of
from dpsql.analysis.domains import key_domains
from dpsql.analysis.facts import Facts
from dpsql.analysis.guard import guard, guard_condition, rehearse
from dpsql.analysis.operands import measured
from dpsql.analysis.refusal import refusal
from dpsql.analysis.relations import Released
from dpsql.analysis.resolve import Clauses, aggregates, arguments
from dpsql.sql.data import Field
from dpsql.sql.keys import can_be_key, one_spelling
from dpsql.sql.trees import (
    Expr,
    is_constant,
    select,
    substitute,
)

MAX_AGGREGATES = 200
MAX_KEYS = 32


def aggregate(source: Private, clauses: Clauses, binder: Binder) -> Released:
    keys = [key.copy() for key in clauses.keys or () if not is_constant(key)]
    calls = list(dict.fromkeys(c for tree in clauses.after_grouping for c in aggregates(tree)))
    if len(calls) > MAX_AGGREGATES or len(keys) > MAX_KEYS:
        raise refusal(f"a query may have {MAX_AGGREGATES} aggregates and {MAX_KEYS} keys at most")
    if not keys and not calls:
        hint = "Ask how many there are: COUNT(*)."
        raise refusal("this would only tell whether any private row exists", clauses.items[0], hint)
    on_rows = [clauses.where, *keys, *(tree for call in calls for tree in arguments(call))]
    on_rows_present = [tree for tree in on_rows if tree is not None]

    column_types = {column: found.type for column, found in source.columns.items()}
    types = infer(on_rows_present, column_types, binder)
    rehearse(on_rows_present, types, binder)
    declared = {column: found.declared for column, found in source.columns.items()}
    facts = Facts(declared, types, (), binder).given(clauses.where)

    if clauses.where:
        where = guard_condition(clauses.where, types)
        source = replace(source, rows=source.rows.where(where))
    results = types_of(calls, column_types, binder)
    aggregation = Aggregation(
        "noisy",
        source,
        tuple(_key(key, f"key_{n}", source, facts) for n, key in enumerate(keys, 1)),
        tuple(key_domains(keys, facts)),
        tuple(
            measured(
                call,
                Field(f"value_{n}", type_),
                facts,
                {source.person: False} if source.person else {},
            )
            for n, (call, type_) in enumerate(zip(calls, results, strict=True), 1)
        ),
    )
    return Released(_after_noise(clauses, aggregation, calls, binder), (aggregation,))


def _key(key: Expr, name: str, source: Private, facts: Facts) -> Key:
    if key in source.identifiers:
        hint = "Group by something that many people share."
        raise refusal("each row of this answer would describe one person", key, hint)
    if not can_be_key(type_ := facts.types[key]):
        hint = "Group by a number, text or date that is made from it."
        raise refusal(f"private rows cannot be grouped by a value of type {type_}", key, hint)
    return Key(key, one_spelling(guard(key, facts.types), type_), Field(name, type_))


def _after_noise(
    clauses: Clauses, aggregation: Aggregation, calls: list[Expr], binder: Binder
) -> exp.Select:
    """The rest of the analyst's query, on the noisy table. Ties are settled by key."""
    fields = {key.written: key.field for key in aggregation.keys}
    fields |= {call: a.field for call, a in zip(calls, aggregation.aggregates, strict=True)}

    def noisy(node: Expr) -> Expr | None:
        if isinstance(node, exp.Column) and node not in fields:
            raise refusal(f"`{node.name}` must be in GROUP BY or inside an aggregate", node)
        return exp.column(fields[node].name) if node in fields else None

    trees = {tree: substitute(tree, noisy) for tree in clauses.after_grouping}
    columns: dict[Expr, str] = {exp.column(field.name): field.type for field in fields.values()}
    types = infer(trees.values(), columns, binder)
    rehearse(trees.values(), types, binder)
    ties = [] if clauses.distinct else [exp.column(key.field.name) for key in aggregation.keys]
    on_noisy = replace(
        clauses,
        items=[guard(trees[item], types) for item in clauses.items],
        where=clauses.having and guard_condition(trees[clauses.having], types),
        keys=None,
        having=None,
        order=[
            *(
                exp.Ordered(**{**o.args, "this": guard(trees[o.this], types)})
                for o in clauses.order
            ),
            *(exp.Ordered(this=tie, nulls_first=False) for tie in ties),
        ],
    )
    return on_noisy.over(select([], aggregation.name))
