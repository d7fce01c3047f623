"""Turn a FROM clause into rows.

Inner joins are taken together, and their conditions rise to WHERE, so it makes no difference
where an equality is written. The right side of any other join is read as a subquery of its left.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dpsql.analysis.query import Derived, Join, Source, Table, free_in, is_subquery, marked
from dpsql.analysis.refusal import refusal
from dpsql.analysis.relations import Id, Relation, Rows
from dpsql.analysis.rows.ownership import (
    across_people,
    beside,
    inner_join,
    most_rows,
    numbered,
    same_person,
    tie,
    within_reason,
)
from dpsql.analysis.rows.scan import Child, rows_of, scan
from dpsql.analysis.rows.workspace import Context
from dpsql.analysis.values.equalities import Classes, equalities, factored
from dpsql.analysis.values.facts import Facts, Listed, Origin, drawn
from dpsql.sql.trees import Expr, call, columns_in, combine, literal, select

PUBLIC_FILTERED = "Count the private rows for each public one instead, with JOIN and GROUP BY."


def risen(source: Source | None) -> list[Expr]:
    """The conditions of its joins that can as well be applied after all of them."""
    if not isinstance(source, Join) or source.kind == "full":
        return []
    if source.kind != "inner":
        return risen(source.left)
    return [*risen(source.left), *risen(source.right), *factored(source.on)]


def from_clause(source: Source | None, known: Sequence[Expr], context: Context) -> Rows:
    """The caller is to apply the `known` conditions, among which are those that have risen."""
    if source is None:
        return Rows(None, context.work.no_facts, most=1)
    parts = [_part(member, known, context) for member in _members(source)]
    return inner_join(parts, Classes(equalities(known)), context.row, source.written)


def _members(source: Source) -> list[Source]:
    plain = isinstance(source, Join) and source.kind == "inner"
    if isinstance(source, Join) and plain and free_in(source.right).isdisjoint(source.left.columns):
        return _members(source.left) + _members(source.right)
    return [source]


def _part(source: Source, known: Sequence[Expr], context: Context) -> Rows | Child:
    match source:
        case Table():
            return scan(source, context.work)
        case Derived(alias, query):
            relation = query if isinstance(query, Relation) else context.build(query, context)
            if relation.owner and not relation.owner.kind and query.free:
                reason = (
                    f"`{relation.owner.table}` has no id, so it cannot be read once for each row"
                )
                raise refusal(reason, source.written, "Join it, with the condition in ON or WHERE.")
            return rows_of(relation, alias, context.work)[0]
        case Join(kind="full"):
            return _full(source, replace(context, row=None))
    return _one_sided(source, known, context)


def _one_sided(join: Join, known: Sequence[Expr], context: Context) -> Rows:
    """A left, semi or anti join, or an inner join whose right side names its left."""
    left, inner = from_clause(join.left, known, context), join.kind == "inner"
    on = [] if inner else [*risen(join.right), *factored(join.on)]
    of_right = set() if inner else set(join.right.columns)
    holds = [*(c for c in known if of_right.isdisjoint(columns_in([c]))), *on]
    right = from_clause(join.right, holds, inside := context.within(left))
    right = right.note_uses((inside.facts | right.facts).given(*map(marked, holds)))
    if right.owner and left.owner:
        raise across_people(left, right, join.written)
    if right.owner and join.kind in ("semi", "anti"):
        raise refusal("private rows would choose among public ones", join.written, PUBLIC_FILTERED)
    if right.unmatched and not inner:
        raise refusal("this nesting of outer joins is not supported", join.written, PUBLIC_FILTERED)
    conditions = (*right.conditions, *_guarded(on, context))
    matched = right.facts.given(*on)
    if join.kind in ("semi", "anti"):
        facts = left.facts | matched if join.kind == "semi" else left.facts
        return replace(
            left.joined(right.item(), kind=join.kind.upper(), on=_all(conditions)), facts=facts
        )
    left, right, equal = numbered(left), numbered(right), Classes(equalities(holds))
    most = most_rows([right], [left], equal) if right.owner else most_rows([left], [right], equal)
    if inner or right.owner:
        rows = beside(left.joined(right.item(), kind="CROSS"), right)
        rows = replace(rows, conditions=(*left.conditions, *conditions), most=most)
        if not right.owner:
            return rows
        unmatched = rows.unmatched | of_right
        return replace(
            rows, owner=right.owner, ids=right.ids, anchors=right.anchors, unmatched=unmatched
        )
    rows = left.joined(right.item(), side="LEFT", on=_all(conditions))
    rows = replace(beside(rows, _padded(right, join.right, matched)), most=most)
    return (
        replace(rows, unmatched=rows.unmatched | of_right) if rows.unmatched and right.ids else rows
    )


def _full(join: Join, context: Context) -> Rows:
    on = factored(join.on)
    sides = [(_settled(side, context), side) for side in (join.left, join.right)]
    (left, first), (right, second) = sorted(sides, key=lambda side: not side[0].owner)
    conditions, owner, ids = _guarded(on, context), left.owner, dict[Expr, Id]()
    if left.unmatched or right.unmatched:
        raise refusal("this nesting of outer joins is not supported", join.written, PUBLIC_FILTERED)
    if left.owner and not right.owner:
        rows = numbered(left).joined(right.item(), side="LEFT", on=_all(conditions))
        rows = beside(rows, _padded(right, second, right.facts))
        return replace(rows, most=None, unmatched=frozenset(first.columns))
    if left.owner:
        if not same_person(left, right, Classes(equalities(on))):
            raise across_people(left, right, join.written)
        conditions += (same := tie(left, right, join.written),)
        owner = replace(left.owner, person=call("coalesce", same.this, same.expression))
        for pair in equalities(on):  # every row has one side or the other
            for a, b in (pair, pair[::-1]):
                if (one := left.id_of(a)) and one == right.id_of(b) and not one.padded:
                    ids[call("coalesce", a, b)] = ids[call("coalesce", b, a)] = one
    rows = _padded(left, first, left.facts).joined(right.item(), side="FULL", on=_all(conditions))
    rows = beside(rows, _padded(right, second, right.facts))
    most = left.most and right.most and max(left.most * right.most, left.most + right.most)
    return replace(rows, owner=owner, ids={**rows.ids, **ids}, most=within_reason(most), keyed=())


def _settled(source: Source, context: Context) -> Rows:
    """Rows whose conditions are all inside their FROM clause."""
    own = risen(source)
    rows = from_clause(source, own, context)
    if conditions := (*rows.conditions, *_guarded(own, context)):
        rows = rows.joined(select([literal(1)]).subquery(), on=_all(conditions))
    return replace(rows, conditions=(), facts=rows.facts.given(*own))


def _padded(rows: Rows, source: Source, facts: Facts) -> Rows:
    """The rows of a side that an outer join can replace by NULLs."""
    origins: dict[Expr, Origin] = {}
    for column in source.columns:
        if isinstance(origin := facts.origin(column), Listed):
            nothing = select([literal(1)]).subquery()
            both = Rows(origin.source, facts).joined(nothing, side="FULL", on=exp.false())
            origins[column] = (
                origin
                if origin.source.this.args.get("joins")
                else replace(origin, source=both.item())
            )
        else:
            origins[column] = drawn([(column, facts)], nullable=True)
    side = frozenset(source.columns)
    ids = {c: found if found.padded else Id(found.key, True, side) for c, found in rows.ids.items()}
    return replace(rows, facts=replace(facts, origins=origins, conditions=()), ids=ids)


def _guarded(conditions: Sequence[Expr], context: Context) -> tuple[Expr, ...]:
    if found := next((n for c in conditions for n in c.walk() if is_subquery(n)), None):
        hint = "Filter that side in a subquery of its own, or move the condition to WHERE."
        raise refusal("a subquery in the ON of an outer join is not supported", found, hint)
    return context.work.conditions(conditions)


def _all(conditions: Sequence[Expr]) -> Expr:
    return combine(exp.And, dict.fromkeys(conditions)) if conditions else exp.true()
