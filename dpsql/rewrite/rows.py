"""The steps that every query on private rows starts with."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from sqlglot import exp

from dpsql.analysis.aggregation import LEFT_OUT, Aggregation, Operand, Private
from dpsql.mechanisms.bounds import BIN_OF_ONE, BINS_PER_OCTAVE, LAST_BIN
from dpsql.sql.trees import (
    Expr,
    call,
    combine,
    conjuncts,
    copied,
    literal,
    named,
    select,
    template,
    try_cast,
)
from dpsql.sql.views import share

GROUPS = "groups"  # the table of `id` and keys that comes with a query
PERSON, GROUP = exp.column("person"), exp.column("group_id")

# In DuckDB NaN is above everything, and least and greatest would turn NULL into a bound.
CLIP = """TRY_CAST(CASE WHEN $x > $high THEN CASE WHEN NOT isnan($x) THEN $high END
    WHEN $x < $low THEN $low ELSE $x END AS BIGINT)"""
SCALE_DOWN = """CASE WHEN $total > $limit
    THEN TRY_CAST((CAST($term AS HUGEINT) * $limit) // $total AS BIGINT) ELSE $term END"""
_BIN = f"""CASE WHEN $x = 0 THEN 0 WHEN NOT $x IS NULL THEN sign($x) * TRY_CAST(least(greatest(
    ceil({BINS_PER_OCTAVE} * log2(abs($x))) + {BIN_OF_ONE}, 1), {LAST_BIN}) AS INTEGER) END"""


def input_rows(aggregation: Aggregation, values: Mapping[str, Expr]) -> exp.Select:
    """The step `input`, where a row's person, keys and values depend on that person alone."""
    source = aggregation.source
    items = [named(source.person, PERSON.name)] if source.person else []
    items += [named(key.value, key.field.name) for key in aggregation.keys]
    items += all_named(values)
    rows = source.rows.select(*items)
    if source.person:  # no row should lack one, but if it did it would escape every limit
        known, where = template("NOT $person IS NULL", person=source.person), rows.args.get("where")
        if known not in (tests := conjuncts(where and where.this)):
            rows.set("where", exp.Where(this=combine(exp.And, [*tests, known])))
    return rows


def left_out(source: Private) -> exp.Query:
    """How many people are left out of the private rows."""
    query = select([template("COUNT(*) AS people")], LEFT_OUT)
    query.set("with_", copied(source.rows.args["with_"]))
    return query


def in_groups(aggregation: Aggregation, items: Iterable[Expr], step: str = "input") -> exp.Select:
    """Select from the rows of a step that belong to a group. No row can match two."""
    query = select(items, step)
    if not (names := [key.field.name for key in aggregation.keys]):
        return query
    same = (
        exp.NullSafeEQ(this=exp.column(name, step), expression=exp.column(name, GROUPS))
        for name in names
    )
    unique = select([template("MIN(id) AS id"), *map(exp.column, names)], GROUPS)
    alias = exp.TableAlias(this=exp.to_identifier(GROUPS))
    groups = exp.Subquery(this=grouped(unique), alias=alias)
    query.append("joins", exp.Join(this=groups, on=combine(exp.And, same)))
    return query


def placed(aggregation: Aggregation, items: Iterable[Expr], step: str = "input") -> exp.Select:
    """The same, with each row's person and group first."""
    group = exp.column("id", GROUPS) if aggregation.keys else literal(0)
    return in_groups(aggregation, [*whose(aggregation), named(group, GROUP.name), *items], step)


def whose(aggregation: Aggregation) -> list[Expr]:
    return [PERSON.copy()] if aggregation.source.person else []


def number(operand: Operand) -> Expr:
    return try_cast(operand.value, "DOUBLE")


def lot(source: Private, choices: Iterable[Expr]) -> Expr:
    """What orders a person's choices. A row's number depends on other people, so has no say."""
    return call("hash", *([] if source.anonymous else [PERSON]), *choices)


def first_few(source: Private, choices: Sequence[Expr], most: Expr) -> Expr:
    """The condition that keeps the first of each person's choices, by lot and then by value."""
    order = exp.Order(expressions=[lot(source, choices), *(each.copy() for each in choices)])
    place = exp.Window(this=call("row_number"), partition_by=[PERSON.copy()], order=order)
    return exp.LTE(this=place, expression=most)


def histograms(columns: Mapping[int, Iterable[str]], step: str = "people") -> exp.Query:
    """For each lesson, how many people of this step have their two columns in each two bins."""
    queries: list[exp.Query] = []
    for n, names in columns.items():
        low, high = (template(_BIN, x=exp.column(name)) for name in names)
        items = [named(literal(n), "lesson"), named(low, "low"), named(high, "high")]
        queries.append(grouped(select([*items, template("COUNT(*) AS people")], step)))
    return reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), queries)


def with_steps(query: exp.Query, **steps: exp.Query) -> exp.Query:
    """A step's own steps are moved before it."""
    ctes: list[exp.CTE] = []
    for name, step in steps.items():
        ctes += [*step.ctes, exp.CTE(this=step, alias=exp.TableAlias(this=exp.to_identifier(name)))]
        step.set("with_", None)
    query.set("with_", exp.With(expressions=ctes))
    return query


def by_person(query: exp.Select, step: str, kind: str | None = None) -> exp.Select:
    """The query, joined in place to a step that has a row for some people."""
    query.append("joins", exp.Join(this=exp.table_(step), using=[PERSON.this.copy()], kind=kind))
    return query


def read_once(query: exp.Query, *steps: str, shared: bool = False) -> exp.Query:
    """So that the rows that are scaled are the very rows that were totalled.

    Steps that are `shared` with other rounds are computed once for all of them.
    """
    for step in query.ctes:
        if step.alias in steps:
            step.set("materialized", True)
            if shared:
                share(step)
    return query


def all_named(items: Mapping[str, Expr]) -> list[Expr]:
    return [named(item, name) for name, item in items.items()]


def grouped(query: exp.Select) -> exp.Select:
    query.set("group", exp.Group(all=True))
    return query


def slot(name: str, tally: int | str) -> Expr:
    """A `$name` for a number of a tally's grid, which is filled in once it is known."""
    return exp.Placeholder(this=f"{name}_{tally}")
