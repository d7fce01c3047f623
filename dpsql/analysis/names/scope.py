"""The columns that a query can name. A hidden one is not among them, so it is simply unknown."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from dpsql.analysis.refusal import refusal
from dpsql.errors import RefusedError, did_you_mean
from dpsql.sql.trees import Expr, call, copied
from dpsql.sql.types import fold


@dataclass(frozen=True)
class Name:
    table: str  # folded, as the query calls it
    label: str | None
    value: Expr
    merged: bool = False  # by USING, so that it takes its table's name to reach it

    def answers(self, table: str, label: str | None = None) -> bool:
        reached = self.table == fold(table) if table else not self.merged
        return reached and (label is None or fold(self.label or "") == fold(label))


@dataclass(frozen=True)
class Scope:
    names: tuple[Name, ...] = ()
    outer: "Scope | None" = None

    def own(self, node: Expr) -> Expr | None:
        """What a column names among this query's own tables."""
        table, alike = node.text("table"), self._by_label.get(fold(node.name), ())
        found = [name for name in alike if name.answers(table)]
        if len(found) > 1:
            hint = f"Put its table before it, as in {found[0].table or 't'}.{node.name}."
            raise refusal(f"several tables have a column `{node.name}`", node, hint)
        return placed(found[0].value, node) if found else None

    def find(self, node: Expr) -> Expr:
        for scope in self._chain():
            if value := scope.own(node):
                return value
        raise self._unknown(node)

    def star(self, item: Expr) -> list[Name]:
        """What `*` or `table.*` stands for."""
        if not (found := [name for name in self.names if name.answers(item.text("table"))]):
            raise self._unknown(item) if item.text("table") else refusal("* needs a FROM", item)
        return found

    @cached_property
    def _by_label(self) -> dict[str, list[Name]]:
        found: dict[str, list[Name]] = {}
        for name in self.names:
            found.setdefault(fold(name.label or ""), []).append(name)
        return found

    def _chain(self) -> list["Scope"]:
        return [self, *(self.outer._chain() if self.outer else ())]

    def _unknown(self, node: Expr) -> RefusedError:
        table = node.text("table")
        names = [name for scope in self._chain() for name in scope.names if name.answers(table)]
        if table and (not names or node.is_star):
            return refusal(f"`{table}` is not a table that this query reads", node)
        hint = did_you_mean(node.name, [name.label for name in names if name.label])
        if not hint and node.this.args.get("quoted"):
            hint = "Double quotes name a column; text goes in single quotes."
        return refusal(f"there is no column `{node.name}`", node, hint)


def merge(
    left: tuple[Name, ...], right: tuple[Name, ...], using: Iterable[Expr], side: str
) -> tuple[tuple[Name, ...], list[Expr]]:
    """The names after a join USING some columns, and the equalities that it stands for."""
    equalities: list[Expr] = []
    names = [*left, *right]
    for identifier in using:
        node = exp.Column(this=copied(identifier))
        ours, theirs = Scope(left).find(node), Scope(right).find(node)
        equalities.append(exp.EQ(this=ours, expression=theirs))
        value = {"RIGHT": theirs, "FULL": call("coalesce", ours, theirs)}.get(side, ours)
        first = next(i for i, name in enumerate(names) if name.answers("", node.name))
        names = [replace(n, merged=True) if n.answers("", node.name) else n for n in names]
        names.insert(first, Name("", names[first].label, value))
    return tuple(names), equalities


def placed(value: Expr, written: Expr) -> Expr:
    """A column, remembering where the analyst named it."""
    copy = copied(value)
    copy.meta.update((written.this if isinstance(written, exp.Column) else written).meta)
    return copy


class Fresh:
    """Gives out names, no two of which the binder takes for the same."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)
        self._numbers: dict[str, int] = {}  # the last that each wish was given

    def __call__(self, wish: str) -> str:
        name, number = wish, self._numbers.get(wish, 1)
        while fold(name) in self._taken:
            number += 1
            name = f"{wish}_{number}"
        self._taken.add(fold(name))
        self._numbers[wish] = number
        return name


class Aliases:
    """Gives out aliases that no column has: the binder could take t.x for a field of a column t."""

    def __init__(self, stored: Iterable[str]) -> None:
        self._stored, self._numbers = set(stored), itertools.count(1)

    def __call__(self, wish: str) -> str:
        names = (f"{wish}#{number}" for number in self._numbers)
        return next(name for name in names if fold(name) not in self._stored)


def column_names(labels: Iterable[str | None]) -> tuple[str, ...]:
    """Names for a relation's columns that leave room for its person, intervals and aliases."""
    fresh = Fresh("person")
    wishes = ((label or "column").replace("#", "_") for label in labels)
    return tuple(fresh(wish + "_" * fold(wish).endswith(("_low", "_high"))) for wish in wishes)
