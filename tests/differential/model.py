"""What the generator knows of the SQL that it has written so far."""

import itertools
import random
from dataclasses import dataclass, replace

OWNING = ("person", "order", "line")  # rows that agree on such an id are one person's
SHARED = ("book", "zone")  # ids of rows of public tables
OFFSET = 0.37  # added to a noisy value before rows are compared with it


@dataclass(frozen=True)
class Column:
    sql: str
    kind: str  # id, number, text, date or flag
    link: str | None = None  # what an id names, for as long as it does
    size: float = 1  # roughly the largest magnitude of a number
    words: tuple[str, ...] = ()  # some values of a text
    listed: bool = False  # as a key, its groups are public

    @property
    def name(self):
        return self.sql.rpartition(".")[2]


@dataclass(frozen=True)
class Relation:
    """A FROM clause with its filters, and the columns that it puts in scope."""

    source: str
    columns: tuple[Column, ...]
    filters: tuple[str, ...] = ()
    shape: str = "table"  # or join, or list where it has commas

    def of(self, kind):
        return [column for column in self.columns if column.kind == kind]

    def ids(self, links=OWNING):
        return [column for column in self.columns if column.link in links]

    def where(self, *conditions):
        return replace(self, filters=(*self.filters, *conditions))

    def select(self, *items):
        where = f" WHERE {' AND '.join(self.filters)}" if self.filters else ""
        return f"SELECT {', '.join(items)} FROM {self.source}{where}"


@dataclass(frozen=True)
class Output:
    """A column of an answer, and how to judge its cells."""

    sql: str
    kind: str  # key, exact, count, sum, value, rough, quantile or fit
    size: float = 1  # an error is small or large next to this
    witness: str = "NULL"  # for the oracle: a quantile's values, or a fit's tolerance
    rank: float = 0.5  # of a quantile


@dataclass(frozen=True)
class Query:
    sql: str
    outputs: tuple[Output, ...]
    ordered: bool = False  # ORDER BY leaves no ties
    may_add: bool = False  # empty public groups can appear
    # The same rows, followed by each output's witness and by whether the group is tiny.
    reference: str | None = None
    rules: tuple[str, ...] = ()


class Draw(random.Random):
    """The state of one query in the making: its dice, unused names and WITH clause."""

    def __init__(self, seed):
        super().__init__(seed)
        self.ctes, self.rules, self._numbers = [], [], itertools.count(1)

    def chance(self, probability):
        return self.random() < probability

    def pick(self, *options):
        return self.choice(options)

    def some(self, options, most):
        return self.sample(options, self.randint(min(1, len(options)), min(most, len(options))))

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def apply(self, rules, *arguments):
        rule = self.choice(rules)
        self.rules.append(rule.__name__)
        return rule(self, *arguments)

    def until(self, make, suits):
        """Make things until one suits, and forget the CTEs of the others."""
        while True:
            ctes, rules = len(self.ctes), len(self.rules)
            if suits(made := make()):
                return made
            del self.ctes[ctes:], self.rules[rules:]


def aliased(draw, source, columns, names=None):
    """`source AS alias`, whose columns have these names."""
    alias, names = draw.name("t"), names or [column.name for column in columns]
    pairs = zip(columns, names, strict=True)
    return Relation(f"{source} AS {alias}", tuple(replace(c, sql=f"{alias}.{n}") for c, n in pairs))


def scan(draw, tables):
    name = draw.choice(list(tables))
    return aliased(draw, name, tables[name])


def nest(draw, columns, write, names=None, closed=True):
    """The query `write(select list)` as a subquery or, if it is not correlated, maybe a CTE."""
    names = names or [draw.name("c") for _ in columns]
    if draw.chance(0.25):
        body, header = write([c.sql for c in columns]), f" ({', '.join(names)})"
    else:
        body, header = write([f"{c.sql} AS {n}" for c, n in zip(columns, names, strict=True)]), ""
    if closed and draw.chance(0.3):
        draw.ctes.append(f"{(cte := draw.name('w'))}{header} AS ({body})")
        return aliased(draw, cte, columns, names)
    nested = aliased(draw, f"({body})", columns, names)
    return replace(nested, source=nested.source + header)


def project(draw, relation, columns, tail="", names=None):
    return nest(draw, columns, lambda items: relation.select(*items) + tail, names)


def kept(draw, relation):
    """An id of each sort and a few other columns."""
    ids = {column.link: column for column in draw.sample(relation.of("id"), len(relation.of("id")))}
    return [*ids.values(), *draw.some([c for c in relation.columns if c.kind != "id"], 5)]


def sealed(draw, relation):
    """The relation as one item of a FROM clause."""
    if relation.shape == "table" and not relation.filters:
        return relation
    return project(draw, relation, kept(draw, relation))


def padded(columns):
    """An id that an outer join can fill with NULL no longer names anything."""
    return tuple(replace(column, link=None) for column in columns)
