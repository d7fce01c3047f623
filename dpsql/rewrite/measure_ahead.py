"""Measure in the round that learns limits, for an engine that would else read the rows twice.

The limit is not known yet, but it will be one of a short list, and likely one that few people
pass. So the round also gives the plain totals, and what each such limit would take off them. Their
sum must be exactly what `measure.totals` gives, as it depends on the rows which of the two is used.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce

from sqlglot import exp

from dpsql.rewrite import measure, rows
from dpsql.rewrite.people import People
from dpsql.rewrite.rows import GROUP, PERSON, grouped, slot
from dpsql.sql.trees import Expr, call, cast, literal, named, select, template

LIMITS = "limits"  # comes with the query: `tally` and `bar`, which is a limit in steps
BINS, PLAIN, LOWEST, TAKEN = range(4)  # the parts of its result

MAX_GROUPS = 1000  # each has a row for each limit that is tried
_MOST_HEAVY = 500
_MOST_TALLIES = 6  # each takes a pass over all people's cells
_TRIED = "tally = $n AND $total > bar AND (bar >= lowest OR bar = $declared)"
_HISTOGRAM = ("lesson", "low", "high", "people")


def pays(people: People) -> bool:
    """As far as is known: how many groups are selected shows only when the query runs."""
    few = len(people.scaled) <= _MOST_TALLIES and (people.groups or 0) <= MAX_GROUPS
    return few and not people.keeps_steps


def limits_and_totals(people: People, learned: Collection[int]) -> Expr:
    """Rows that start with their part, and are filled up with NULLs.

    BINS: a row of `measure.limits`.
    PLAIN: a group, and each term of each tally with nobody scaled.
    LOWEST: a tally, and the lowest limit that is tried apart from `$declared`. Few people pass it.
    TAKEN: a tally, a limit, a group, and what scaling adds to each of that tally's terms.
    """
    histograms, sizes = measure.histograms(people, "total", learned)
    steps: dict[str, exp.Query] = {"sizes": sizes, "bins": histograms}
    steps["plain"] = measure.by_group(people, people.totalled)
    parts = [(BINS, "bins", list(_HISTOGRAM)), (PLAIN, "plain", [GROUP.name, *people.names])]
    for n in people.scaled:
        steps |= dict(_tried(people, n))
        terms = [name for name, tally in people.names.items() if tally == n]
        parts.append((LOWEST, f"lowest_{n}", ["tally", "bar"]))
        parts.append((TAKEN, f"taken_{n}", ["tally", "bar", GROUP.name, *terms]))
    width = max(len(names) for *_, names in parts)
    arms: list[exp.Query] = [_filled_up(part, step, names, width) for part, step, names in parts]
    union = reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), arms)
    return rows.read_once(people.before(union, **steps), *(f"heavy_{n}" for n in people.scaled))


def _tried(people: People, n: int) -> Iterator[tuple[str, exp.Select]]:
    total, bar, tally = exp.column(f"total_{n}"), exp.column("bar"), named(literal(n), "tally")
    top = select([total.copy()], "people").order_by(exp.Ordered(this=total.copy(), desc=True))
    yield f"top_{n}", top.limit(_MOST_HEAVY)
    yield f"lowest_{n}", select([tally.copy(), named(call("min", total), "bar")], f"top_{n}")

    heavy = select([PERSON.copy(), total.copy(), named(bar, "lowest")], "people")
    over = template("$total > least(bar, $declared)", total=total, declared=slot("declared", n))
    yield f"heavy_{n}", heavy.join(f"lowest_{n}", join_type="cross").where(over)
    passed = select([PERSON.copy(), total.copy(), bar.copy()], f"heavy_{n}")
    tried = template(_TRIED, n=n, total=total, declared=slot("declared", n))
    yield f"passed_{n}", passed.join(LIMITS, join_type="cross").where(tried)

    taken = []
    for name, term in people.terms(people.totalled).items():
        if people.names[name] == n:
            scaled = template(rows.SCALE_DOWN, term=term, total=total, limit=bar)
            change = template(
                "coalesce(SUM($scaled), 0) - coalesce(SUM($term), 0)", scaled=scaled, term=term
            )
            taken.append(named(change, name))
    cells = select([tally.copy(), bar.copy(), GROUP.copy(), *taken], people.totalled)
    yield f"taken_{n}", grouped(rows.by_person(cells, f"passed_{n}"))


def _filled_up(part: int, step: str, names: Sequence[str], width: int) -> exp.Select:
    cells = [*map(exp.column, names), *(exp.Null() for _ in range(width - len(names)))]
    items = (named(cast(cell, "HUGEINT"), f"cell_{i}") for i, cell in enumerate(cells, 1))
    return select([named(literal(part), "part"), *items], step)
