"""The SQL that runs on private rows. Each query's result moves by a bounded amount per person.

Every query starts from `input`, where a row's person, keys and values depend on that row alone.
Across rows only integers are added, in 128 bits, so no sum overflows or depends on their order.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation, Operand
from dpsql.mechanisms.tally import Tally, grids
from dpsql.rewrite import rows, terms
from dpsql.rewrite.people import People
from dpsql.rewrite.rows import GROUP, PERSON, all_named, grouped, input_rows, slot, with_steps
from dpsql.sql.trees import Expr, call, combine, fill, named, select, template

# The root and the product are off by under 2⁻⁵⁰, so this is no less than spread × length.
_LONG = "greatest($total, CAST(ceil(($length * $spread) * 1.000000000001) AS HUGEINT))"


def ranges(aggregation: Aggregation, operands: Mapping[int, Operand]) -> Expr:
    """For each lesson, how many people have their least and greatest value in each two bins."""
    person = aggregation.source.person
    ends: list[Expr] = []
    for n in operands:
        value = template("CASE WHEN NOT isnan($x) THEN $x END", x=exp.column(f"value_{n}"))
        for end in ("min", "max"):
            ends.append(named(call(end, value) if person else value, f"{end}_{n}"))
    people = rows.in_groups(aggregation, ends)
    return with_steps(
        rows.histograms({n: (f"min_{n}", f"max_{n}") for n in operands}),
        input=input_rows(aggregation, {f"value_{n}": rows.number(o) for n, o in operands.items()}),
        people=people.group_by("person") if person else people,
    )


def with_grids(sql: Expr, tallies: Mapping[int, Tally]) -> Expr:
    """Fill in the `$names` of the grids of each of these tallies whose range is known."""
    values: dict[str, object] = {}
    for n, tally in tallies.items():
        if tally.has_range:
            for axis, found in zip(terms.axes(n, tally.shape), grids(tally), strict=True):
                numbers = asdict(found) | {
                    "row": found.row,
                    "rows": tally.rows,
                    "spread": tally.spread,
                }
                values |= {f"{name}_{axis}": number for name, number in numbers.items()}
    return fill(sql, values)


def with_open_grids(sql: Expr, tallies: Mapping[int, Tally]) -> Expr:
    """The same with no limits, for learning them: a huge declared one makes a grid coarse."""
    return with_grids(sql, {n: replace(tally, rows=None) for n, tally in tallies.items()})


def limits(people: People, numbers: Collection[int]) -> Expr:
    """For each tally, how many people have their total, counted in rows, in each bin."""
    query, sizes = histograms(people, "total", numbers)
    return people.before(query, sizes=sizes)


def lengths(people: People) -> Expr:
    """The same for the length of their terms."""
    query, sizes = histograms(people, "length", people.by_length)
    return people.before(query, sizes=sizes)


def totals(people: People) -> Expr:
    """The sum of each term in each group.

    A person whose terms add up to more than a tally's limit has each of them multiplied by
    limit / total and rounded toward zero. So they move the tally by at most its limit. Where
    their total is raised to spread × length, they move it by at most limit / spread in length.
    Few people are that `heavy`, so the others are added up apart, which is quicker.
    """
    if people.aggregation.source.person is None:
        return _of_single_rows(people)
    step = people.totalled
    if not people.scaled:
        return people.before(by_group(people, step))
    scaled = people.terms(step)
    for name, n in people.names.items():
        if n in people.scaled:
            total, limit = exp.column(f"total_{n}"), slot("limit", n)
            scaled[name] = template(rows.SCALE_DOWN, term=scaled[name], total=total, limit=limit)
    few = rows.by_person(select([GROUP.copy(), *all_named(scaled)], step), "heavy")
    others = rows.by_person(by_group(people, step), "heavy", "ANTI")
    parts = exp.Union(this=others, expression=few, distinct=False)
    query = people.before(by_group(people, "parts"), heavy=_heavy(people), parts=parts)
    return rows.read_once(query, "heavy")


def _heavy(people: People) -> exp.Select:
    sizes: dict[int, Expr] = {n: exp.column(f"total_{n}") for n in people.scaled}
    for n in people.by_length:
        length = exp.column(f"length_{n}")
        sizes[n] = template(_LONG, total=sizes[n], length=length, spread=slot("spread", n))
    over = (exp.GT(this=size.copy(), expression=slot("limit", n)) for n, size in sizes.items())
    items = (named(size, f"total_{n}") for n, size in sizes.items())
    return select([PERSON.copy(), *items], "people").where(combine(exp.Or, over), copy=False)


def _of_single_rows(people: People) -> Expr:
    """Where each row is a person, keys are matched with their groups once they are added up."""
    keys = [key.field.name for key in people.aggregation.keys]
    sums = all_named(people.sums("clipped"))
    return with_steps(
        by_group(people, "placed"),
        input=people.input(),
        clipped=select([*map(exp.column, keys), *people.clipped()], "input"),
        by_key=grouped(select([*map(exp.column, keys), *sums], "clipped")),
        placed=rows.placed(people.aggregation, map(exp.column, people.names), "by_key"),
    )


def by_group(people: People, step: str) -> exp.Select:
    return grouped(select([GROUP.copy(), *all_named(people.sums(step))], step))


def histograms(people: People, size: str, numbers: Collection[int]) -> tuple[exp.Query, exp.Query]:
    """The query, and the step `sizes` that it reads."""
    in_rows = {
        f"rows_{n}": template("$size / $row", size=exp.column(f"{size}_{n}"), row=slot("row", n))
        for n in numbers
    }
    query = rows.histograms({n: (f"rows_{n}", f"rows_{n}") for n in numbers}, "sizes")
    return query, select(all_named(in_rows), "people")
