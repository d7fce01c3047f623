"""Aggregate private rows across people, which is the only way to release them.

SELECT kind, round(AVG(ms)) FROM events GROUP BY kind HAVING COUNT(*) > 10
→  noisy(key_1 = kind, value_1 = AVG(ms), value_2 = COUNT(*))
   SELECT key_1, round(value_1) FROM noisy WHERE value_2 > 10
"""

from collections.abc import Sequence

from sqlglot import exp

from dpsql.analysis.across.noisy import Draft
from dpsql.analysis.across.operands import measured
from dpsql.analysis.aggregation import Key
from dpsql.analysis.query import Select, marked
from dpsql.analysis.refusal import refusal
from dpsql.analysis.relations import Relation, Rows
from dpsql.analysis.rows.exact import origin_of
from dpsql.analysis.rows.layers import unmatched_rows
from dpsql.analysis.rows.workspace import Workspace
from dpsql.analysis.syntax.calls import GROUPING, Call
from dpsql.analysis.values.facts import Bounded, Computed, Drawn, Facts, Origin, Stored, drawn
from dpsql.analysis.values.nulls import ignores
from dpsql.analysis.values.ranges import value_range
from dpsql.sql.data import Field
from dpsql.sql.keys import can_be_key, one_spelling
from dpsql.sql.trees import Expr, called, literal
from dpsql.sql.types import Kind
from dpsql.sql.views import unbound

MAX_AGGREGATES = 200
MAX_KEYS = 32


def release(
    rows: Rows, query: Select, calls: Sequence[Expr], work: Workspace, *, all_groups: bool
) -> Relation:
    """The noisy table: a column for each key and call, then the number of the row's grouping set.

    Unless `all_groups` are wanted, it leaves out the public groups that seem to have no rows.
    """
    keys, calls = [marked(key) for key in query.keys or ()], [marked(call) for call in calls]
    _check(rows, query, keys, calls)
    work.learn([*keys, *(tree for call in calls for tree in Call.of(call).inputs)])
    if unbound(rows.select([*keys, *calls])):
        raise refusal(
            "an aggregate across people can be correlated only by equalities in its WHERE",
            query.written,
            "Group it in a subquery of its own, and join that.",
        )
    facts = rows.facts
    people = {column: found.padded for column, found in rows.ids.items() if not found.key}
    aggregates = [
        measured(call, Field(f"value_{n}", type_), facts, people)
        for n, (call, type_) in enumerate(zip(calls, work.results(calls), strict=True), 1)
    ]
    measured_keys = [_key(key, f"key_{n}", work) for n, key in enumerate(keys, 1)]
    draft = Draft(rows, measured_keys, aggregates, query.sets, work)
    table, uses = draft.table(all_groups=all_groups or bool(rows.unmatched))
    origins = [drawn([(key, facts)], nullable=bool(query.sets)) for key in keys]
    origins += [_origin(Call.of(call), facts) for call in calls] + [Bounded()] * bool(query.sets)
    return Relation(
        table,
        tuple(draft.fields),
        tuple(origins),
        ids=(None,) * len(origins),
        facts=work.no_facts,
        most=None if keys or query.sets else 1,
        uses=uses,
        keys={i: i for i in range(len(keys))},
    )


def grouping_value(call: Expr, query: Select, number: Expr) -> Expr:
    """GROUPING(a, b), from the number of a row's grouping set."""
    keys = query.keys or ()
    places = [keys.index(key) for key in Call.of(call).arguments if key in keys]
    bits = (int("".join("01"[i not in each] for i in places), 2) for each in query.sets or ())
    ifs = [
        exp.If(this=exp.EQ(this=number.copy(), expression=literal(n)), true=literal(value))
        for n, value in enumerate(bits)
    ]
    return exp.Cast(this=exp.Case(ifs=ifs) if ifs else literal(0), to=exp.DataType.build("BIGINT"))


def is_grouping(call: Expr) -> bool:
    return Call.of(call).name in GROUPING


def _check(rows: Rows, query: Select, keys: list[Expr], calls: list[Expr]) -> None:
    if len(calls) > MAX_AGGREGATES or len(keys) > MAX_KEYS:
        raise refusal(f"a query may have {MAX_AGGREGATES} aggregates and {MAX_KEYS} keys at most")
    if not calls and not all(query.sets or [keys]):
        hint = "Ask how many there are: COUNT(*)."
        raise refusal("this would only tell whether any private row exists", query.items[0], hint)
    for key in keys:
        if rows.determines_person([key]):
            hint = "Group by something that many people share."
            raise refusal("each row of this answer would describe one person", key, hint)
    if rows.unmatched:
        for key in query.keys or ():
            if query.columns_of([key]) & rows.unmatched:
                raise unmatched_rows(key)
        for call in calls or keys:
            if not calls or not ignores(Call.of(call), rows.unmatched):
                raise unmatched_rows(call)


def _key(key: Expr, name: str, work: Workspace) -> Key:
    if not can_be_key(type_ := work.results([key])[0]):
        hint = "Group by a number, text or date that is made from it."
        raise refusal(f"private rows cannot be grouped by a value of type {type_}", key, hint)
    return Key(work.typed(key, type_), one_spelling(work.value(key), type_), Field(name, type_))


def check_shared(rows: Rows, keys: Sequence[Expr]) -> None:
    """Refuse keys that only one person has, whose groups would all be withheld."""
    for key in keys:
        if _spells_id(marked(key), rows):
            hint = (
                "To aggregate each person's rows exactly, also group by an id as it is stored,\n"
                "from a side of the join that is never NULL."
            )
            raise refusal("each of these groups would describe one person", key, hint)


def _spells_id(node: Expr, rows: Rows) -> bool:
    if rows.id_of(node):
        return True
    if isinstance(origin := rows.facts.origin(node), Computed):
        return _spells_id(origin.value, rows)
    if isinstance(origin, Stored):
        return origin.is_id
    text = isinstance(node, exp.Cast) and rows.facts.kind(node) is Kind.TEXT
    joins = isinstance(node, exp.DPipe) or called(node) in ("concat", "concat_ws", "md5")
    return (text or joins) and any(_spells_id(part, rows) for part in node.iter_expressions())


def _origin(call: Call, facts: Facts) -> Origin:
    origin = origin_of(call, facts, None, filled=False)
    return Bounded(value_range(*origin.choices[0])) if isinstance(origin, Drawn) else origin
