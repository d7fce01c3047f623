"""Aggregate private rows across people, which is the only way to release them.

SELECT kind, round(AVG(ms)) FROM events GROUP BY kind HAVING COUNT(*) > 10
→  noisy(key_1 = kind, value_1 = AVG(ms), value_2 = COUNT(*))
   SELECT key_1, round(value_1) FROM noisy WHERE value_2 > 10
"""

from collections.abc import Sequence
from functools import reduce

from sqlglot import exp

from dpsql.analysis.aggregation import GROUPING_SET, Aggregate, Aggregation, Key, Private
from dpsql.analysis.calls import GROUPING, Call
from dpsql.analysis.exact import origin_of
from dpsql.analysis.facts import Bounded, Drawn, Facts, Origin, drawn
from dpsql.analysis.groups import domains_of
from dpsql.analysis.layers import unmatched_rows
from dpsql.analysis.nulls import ignores
from dpsql.analysis.operands import measured
from dpsql.analysis.query import Select, marked
from dpsql.analysis.ranges import value_range
from dpsql.analysis.refusal import refusal
from dpsql.analysis.relations import Relation, Rows, Uses
from dpsql.analysis.workspace import Workspace
from dpsql.sql.data import Field
from dpsql.sql.keys import can_be_key, one_spelling
from dpsql.sql.trees import Expr, cast, literal, named, select, template
from dpsql.sql.views import unbound

MAX_AGGREGATES = 200
MAX_KEYS = 32
MAX_NOISY_TABLES = 64

_COUNT = Call("count", ()).tree()
_SET = Field(GROUPING_SET, "INTEGER")

Sets = tuple[tuple[int, ...], ...]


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
    sets, all_groups = query.sets, all_groups or bool(rows.unmatched)
    origins = [drawn([(key, facts)], nullable=bool(sets)) for key in keys]
    origins += [_origin(Call.of(call), facts) for call in calls]
    fields = _fields(measured_keys, aggregates, sets)
    uses = None
    if sets and not (aggregates and all(each.adds_up for each in aggregates)):
        table = _set_by_set(rows, measured_keys, aggregates, sets, work, all_groups)
    else:
        table = _noisy_table(
            rows, measured_keys, aggregates, sets, uses := Uses(), work, all_groups
        )
    if sets:
        origins, uses = [*origins, Bounded()], None
    nobody, places = (None,) * len(fields), {i: i for i in range(len(keys))}
    most = None if keys or sets else 1
    return Relation(
        table, tuple(fields), tuple(origins), nobody, work.no_facts, None, most, uses, places
    )


def grouping_value(call: Expr, query: Select, number: Expr) -> Expr:
    """GROUPING(a, b), from the number of a row's grouping set."""
    keys = query.keys or ()
    places = [keys.index(key) for key in Call.of(call).arguments]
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
    return Key(key, one_spelling(work.value(key), type_), Field(name, type_))


def _fields(keys: list[Key], aggregates: list[Aggregate], sets: Sets | None) -> list[Field]:
    return [key.field for key in keys] + [each.field for each in aggregates] + [_SET] * bool(sets)


def _origin(call: Call, facts: Facts) -> Origin:
    origin = origin_of(call, facts, None, filled=False)
    return Bounded(value_range(*origin.choices[0])) if isinstance(origin, Drawn) else origin


def _noisy_table(
    rows: Rows,
    keys: list[Key],
    aggregates: list[Aggregate],
    sets: Sets | None,
    uses: Uses,
    work: Workspace,
    all_groups: bool,
) -> exp.Table:
    if len(work.noisy) >= MAX_NOISY_TABLES:
        raise refusal(f"a query may aggregate across people in {MAX_NOISY_TABLES} places at most")
    name, view = work.table_name("noisy"), work.table_name("step")
    trimmed = bool(keys and aggregates) and not all_groups

    def describe() -> Aggregation:
        domains = domains_of([key.written for key in keys], rows.facts, uses, work)
        wanted = list(aggregates)
        if trimmed and sum(len(domain.positions) for domain in domains) == len(keys):
            size = measured(_COUNT, Field("size", "BIGINT"), rows.facts, {})
            alike = (
                a for a in aggregates if (a.statistic, a.operand) == (size.statistic, size.operand)
            )
            if (found := next(alike, size)) is size:
                wanted.append(size)
            totals = [literal(n) for n, each in enumerate(sets or ()) if not each]
            filled = template("$size > 0", size=exp.column(found.field.name))
            total = exp.In(this=exp.column(_SET.name), expressions=totals)
            condition = exp.Or(this=filled, expression=total) if totals else filled
            work.views[view].set("where", exp.Where(this=condition))
        return Aggregation(name, _private(rows), tuple(keys), tuple(domains), tuple(wanted), sets)

    work.noisy[name] = describe
    if trimmed:
        fields = _fields(keys, aggregates, sets)
        work.views[view] = select((exp.column(field.name) for field in fields), name)
    return exp.table_(view if trimmed else name)


def _private(rows: Rows) -> Private:
    owner = rows.owner
    assert owner is not None
    stored = {
        column: found for column in rows.facts.origins if (found := rows.facts.stored(column))
    }
    anonymous = owner.person is not None and owner.kind is None
    return Private(owner.table, rows.select([]), owner.person, rows.most, stored, anonymous)


def _set_by_set(
    rows: Rows,
    keys: list[Key],
    aggregates: list[Aggregate],
    sets: Sets,
    work: Workspace,
    all_groups: bool,
) -> exp.Table:
    """Totals cannot be added up from medians or distinct counts, so each set is measured alone."""
    parts: list[Expr] = []
    for number, places in enumerate(sets):
        own = [keys[i] for i in places]
        table = _noisy_table(rows, own, aggregates, None, Uses(), work, all_groups)
        items = [
            named(
                exp.column(key.field.name) if key in own else cast(exp.Null(), key.field.type),
                key.field.name,
            )
            for key in keys
        ]
        items += [exp.column(each.field.name) for each in aggregates]
        parts.append(select([*items, named(literal(number), _SET.name)], table))
    name = work.table_name("step")
    work.views[name] = reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), parts)
    return exp.table_(name)
