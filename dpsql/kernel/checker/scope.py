"""The tables that an expression can name, and the origin of its value."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from dpsql.kernel.checker.grammar import function
from dpsql.kernel.checker.origins import AS_DIGITS, Ids, Origin
from dpsql.kernel.faults import require
from dpsql.sql.keys import one_spelling
from dpsql.sql.trees import Expr, conjuncts, template
from dpsql.sql.types import fold

PERSON = "person"
_DIGITS = """coalesce(CASE WHEN $id = trunc($id)
    THEN CAST(TRY_CAST($id AS HUGEINT) AS VARCHAR) END, CAST($id AS VARCHAR))"""
Tie = tuple[str, str]  # the aliases of two private tables whose rows are of one person


@dataclass(frozen=True)
class Relation:
    """Each `private` row depends on one person alone, once the enclosing rows are fixed.

    Other rows depend only on public and released tables, and on the enclosing rows' people.
    """

    columns: Mapping[str, Origin | None]
    private: bool = False
    single: bool = False  # it has one row at most: for each person, if it is private


@dataclass(frozen=True)
class Scope:
    ids: Ids
    steps: Mapping[str, Relation]
    tables: Mapping[str, Relation] = field(default_factory=dict)  # by alias, enclosing ones too
    own: tuple[str, ...] = ()  # the aliases of the nearest SELECT

    def beside(self, tables: Mapping[str, Relation]) -> "Scope":
        require(self.tables.keys().isdisjoint(tables), "two tables have one alias")
        return Scope(self.ids, self.steps, {**self.tables, **tables}, tuple(tables))

    def resolve(self, column: exp.Column) -> tuple[str, Origin | None]:
        name, alias = fold(column.name), fold(column.table)
        found = [alias] if alias else [a for a in self.own if name in self.tables[a].columns]
        require(len(found) == 1 and found[0] in self.tables, "a column is of no known table")
        columns = self.tables[found[0]].columns  # those of a handed table are not known
        require(name in columns or not columns, "a column is not in its table")
        return found[0], columns.get(name)

    def trace(self, value: Expr) -> tuple[str, Origin | None]:
        """The origin of a value, if it has one, after the alias of the table that it is from."""
        if isinstance(value, exp.Column):
            return self.resolve(value)
        if isinstance(value, exp.Cast):
            return self._cast(value.this, value.to.text("kind"))
        if isinstance(value, exp.Case) and isinstance(x := value.args.get("default"), exp.Column):
            alias, origin = self.resolve(x)  # a float, with one spelling of 0 and of NaN
            if origin and not origin.is_number and not origin.cast:
                type_ = self.ids.schema[origin.table].stored[origin.column].type
                return alias, origin if value == one_spelling(x, type_) else None
        match function(value), value.expressions:
            case "coalesce", [exp.Cast(this=id_)] if value == template(_DIGITS, id=id_):
                return self._cast(id_, AS_DIGITS)
            case "coalesce", [first, second] if isinstance(value, exp.Anonymous):
                return self._either(first, second)
        return "", None

    def ties(self, condition: Expr | None) -> list[Tie]:
        """Those that hold wherever the condition is true."""
        equal = defaultdict(list)  # by the two stored rows
        for test in conjuncts(condition):
            if type(test) is exp.EQ:
                (a, first), (b, second) = self.trace(test.this), self.trace(test.expression)
                if first and second and a != b:
                    equal[a, b, first.scan, second.scan].append((first, second))
                    equal[b, a, second.scan, first.scan].append((second, first))
        return [(a, b) for (a, b, *_), pairs in equal.items() if a < b and self.ids.ties(pairs)]

    def _cast(self, value: Expr, to: str) -> tuple[str, Origin | None]:
        alias, origin = self.trace(value)
        return alias, replace(origin, cast=to) if to and origin and not origin.cast else None

    def _either(self, first: Expr, second: Expr) -> tuple[str, Origin | None]:
        """The person of whichever side a row of a full join has."""
        (alias, left), (_, right) = self.trace(first), self.trace(second)
        if left and right and self.ids.same_kind(left, right):
            for join, side in left.padded:
                if side == "left" and (join, "right") in right.padded:
                    padded = (left.padded | right.padded) - {(join, "left"), (join, "right")}
                    return alias, replace(left, scan=join, padded=padded)
        return "", None
