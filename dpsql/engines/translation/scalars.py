"""Translate an expression, node by node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from sqlglot import exp

from dpsql.analysis.syntax.calls import Call
from dpsql.engines.translation import aggregates, arithmetic, casts, comparisons, moments
from dpsql.engines.translation.comparisons import SIGNS
from dpsql.engines.translation.functions import called_with, is_like
from dpsql.engines.translation.oracle import stand_ins
from dpsql.engines.translation.values import Unsupported, Value, is_exact, no_lists
from dpsql.engines.translation.windows import window
from dpsql.engines.translation.writer import Writer
from dpsql.sql.keys import travelling
from dpsql.sql.trees import Expr, called, nodes, to_sql
from dpsql.sql.types import NULL_TYPE, NUMBERS, kind

_VARYING = (exp.Column, exp.Star, exp.Placeholder, exp.Query)


class Surroundings(Protocol):
    """The query that an expression is in."""

    def column(self, node: exp.Column) -> Value: ...

    def exists(self, query: Expr) -> Value: ...

    def any(self, sign: str, value: Value, query: Expr, *, filters: bool) -> Value: ...


@dataclass(frozen=True, kw_only=True)
class Scalars(Writer):
    around: Surroundings | None = None

    def cast(self, value: Value, type_: str) -> Value:
        return casts.cast(self, value, type_)

    def value(self, node: Expr) -> Value:
        if isinstance(node, exp.Column) and self.around:
            return self.around.column(node)
        if isinstance(node, exp.Placeholder) and self.arguments is not None:
            return self.arguments[int(node.name)]
        if not any(map(_varies, nodes(node))):
            return self.constant(node)
        if key := travelling(node):
            return casts.key_text(self, self.value(key))
        if isinstance(node, exp.Window):
            return window(self, node)
        if aggregates.is_over_rows(node):
            return aggregates.aggregate(self, Call.of(node))
        if isinstance(node, exp.Anonymous):
            return self._call(node)
        if isinstance(node, exp.Predicate | exp.Connector | exp.Not):
            return self._test(node)
        return self._operation(node)

    def condition(self, node: Expr) -> str:
        return self.cast(self.value(node), "BOOLEAN").sql

    def _call(self, node: exp.Anonymous) -> Value:
        match called(node), node.expressions:
            case "try", [inner]:
                return replace(self, checked=True).value(inner)
            case "struct_extract", [least, name] if called(least) == "min":
                return aggregates.field_of_least(self, least, name.name)
            case "time_bucket", [width, moment]:
                value = self.value(moment)
                return self.cast(moments.time_bucket(self, width, value), value.type)
            case "date_add", [moment, span]:
                return self._operation(exp.Add(this=moment.copy(), expression=span.copy()))
        if called(node).startswith("to_") and (found := moments.span_of(self, node)):
            return moments.elapsed(self, found)
        return called_with(self, called(node), [self.value(each) for each in node.expressions])

    def _test(self, node: Expr) -> Value:
        match node:
            case exp.And() | exp.Or():
                sides = (self.condition(node.this), self.condition(node.expression))
                return self.typed(f" {node.key.upper()} ".join(sides), "BOOLEAN")
            case exp.Not():
                return self.typed(f"NOT {self.condition(node.this)}", "BOOLEAN")
            case exp.Is(expression=exp.Boolean(this=truth)):
                wanted = "TRUE" if truth else "FALSE"
                return self._unless(
                    node, self.typed(f"{self.condition(node.this)} IS {wanted}", "BOOLEAN")
                )
            case exp.Is(expression=exp.Null()):
                no_lists([value := self.value(node.this)])
                return self._unless(node, self.typed(f"{value.sql} IS NULL", "BOOLEAN"))
            case exp.Exists() if self.around:
                return self.around.exists(node.this)
            case exp.Binary(expression=exp.Any(this=rows)) if type(node) in SIGNS and self.around:
                sign, value = SIGNS[type(node)], self.value(node.this)
                return self.around.any(sign, value, rows, filters=_filters(node))
            case exp.In() if not node.args.get("query"):
                listed = [self.value(each) for each in node.expressions]
                return comparisons.among(self, self.value(node.this), listed)
            case exp.Between():
                values = (self.value(node.args[part]) for part in ("this", "low", "high"))
                return self.formula("$0 >= $1 AND $0 <= $2", *comparisons.alike(self, list(values)))
            case exp.Like() | exp.ILike():
                folded = isinstance(node, exp.ILike)
                return self._unless(node, is_like(self, self._sides(node), folded=folded))
            case exp.NullSafeEQ():
                return comparisons.same(self, *self._sides(node))
            case exp.NullSafeNEQ():
                return self.formula("NOT $0", comparisons.same(self, *self._sides(node)))
            case _ if type(node) in SIGNS:
                return comparisons.compared(self, SIGNS[type(node)], *self._sides(node))
        raise Unsupported(f"`{node.key}`")

    def _unless(self, node: Expr, test: Value) -> Value:
        return self.formula("NOT $0", test) if node.args.get("negate") else test

    def _operation(self, node: Expr) -> Value:
        match node:
            case exp.Cast():
                type_ = self.oracle.type(exp.Cast(this=exp.Null(), to=node.to.copy()), [])
                if isinstance(node.this, exp.Case) and is_exact(type_):
                    return self._case(node.this, type_)  # each result is then tested alone
                return self.cast(self.value(node.this), type_)
            case exp.Case():
                return self._case(node)
            case exp.Tuple():
                return called_with(self, "row", [self.value(each) for each in node.expressions])
            case exp.Collate():  # every comparison is by bytes
                return self.value(node.this)
            case exp.DPipe():
                return self.primitive("joined", *self._sides(node))
            case exp.BitwiseLeftShift():
                return self.primitive("shifted", *self._sides(node))
            case exp.Neg():
                return arithmetic.negated(self, self.value(node.this))
            case exp.Interval() | exp.Mul() if span := moments.span_of(self, node):
                return moments.elapsed(self, span)
            case _ if type(node) in arithmetic.OPERATORS:
                return self._arithmetic(node)
        raise Unsupported(f"`{to_sql(node)[:60]}`")

    def _arithmetic(self, node: Expr) -> Value:
        back, sides = isinstance(node, exp.Sub), [(node.this, node.expression)]
        sides += [(node.expression, node.this)] * (not back)
        for moment, step in sides if isinstance(node, exp.Add | exp.Sub) else ():
            if (span := moments.span_of(self, step)) and not moments.span_of(self, moment):
                if (start := self.value(moment)).type != "INTERVAL":
                    return moments.moved(self, start, span, back=back)
                ends = (start, moments.elapsed(self, span))
                return moments.operate(self, type(node), *ends, "INTERVAL")
        values = self._sides(node)
        first, second = stand_ins(values)
        type_ = self.oracle.type(type(node)(this=first, expression=second), values)
        if any(value.type == NULL_TYPE for value in values):
            return self.literal(None, None if type_ == NULL_TYPE else type_)
        of_numbers = all(kind(v.type) in NUMBERS or v.type == "VARCHAR" for v in values)
        operate = arithmetic.operate if of_numbers else moments.operate
        return operate(self, type(node), values[0], values[1], type_)

    def _case(self, node: exp.Case, target: str | None = None) -> Value:
        def chosen(writer: "Scalars", subject: Sequence[Value]) -> Value:
            tests = [
                comparisons.compared(writer, "=", subject[0], writer.value(each.this)).sql
                if subject
                else writer.condition(each.this)
                for each in node.args["ifs"]
            ]
            trees = [*(each.args["true"] for each in node.args["ifs"]), node.args.get("default")]
            results = comparisons.in_one_type(writer, [writer.value(t) for t in trees if t])
            results = [writer.cast(each, target or each.type) for each in results]
            branches = [f"WHEN {t} THEN {r.sql}" for t, r in zip(tests, results, strict=False)]
            branches += (f"ELSE {each.sql}" for each in results[len(tests) :])
            digits = max(each.digits for each in results)
            return Value(f"CASE {' '.join(branches)} END", results[0].type, digits=digits)

        subject = [self.value(node.this)] if node.this else []
        return self.sharing(subject, chosen, [len(node.args["ifs"])] * len(subject))

    def _sides(self, node: Expr) -> list[Value]:
        return [self.value(node.this), self.value(node.expression)]


def _filters(test: Expr) -> bool:
    """Whether it is a whole condition of a WHERE, or the opposite of one."""
    above = test.parent.parent if isinstance(test.parent, exp.Not) else test.parent
    while isinstance(above, exp.And):
        above = above.parent
    return isinstance(above, exp.Where)


def _varies(node: Expr) -> bool:
    return isinstance(node, _VARYING) or aggregates.is_over_rows(node) or called(node) == "zone"
