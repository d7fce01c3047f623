"""What becomes of an expression on a row that an outer join has padded with NULLs."""

from collections.abc import Collection

from sqlglot import exp

from dpsql.analysis.syntax.calls import Call
from dpsql.analysis.syntax.functions import SCALARS, SKIP_NULLS
from dpsql.sql.trees import Expr, called

_STRICT = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Cast, exp.DPipe),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Like, exp.ILike, exp.Not),
)


def ignores(call: Call, padded: Collection[Expr]) -> bool:
    """Whether such a row leaves an aggregate as it is."""
    if call.condition and rejects(call.condition, padded):
        return True
    match call.name, call.arguments:
        case "sum", [value]:
            return _is_null(value, padded, or_zero=True)
        case "count_if" | "countif", [condition]:
            return rejects(condition, padded)
    return any(_is_null(argument, padded) for argument in call.arguments)


def rejects(condition: Expr, padded: Collection[Expr]) -> bool:
    """Whether a condition cannot be true of such a row."""
    match condition:
        case exp.And() | exp.Or():
            each = any if isinstance(condition, exp.And) else all
            return each(rejects(side, padded) for side in condition.iter_expressions())
        case exp.Not(this=exp.Is(expression=exp.Null()) as test):
            return _is_null(test.this, padded)
        case exp.Is(expression=exp.Boolean()):
            return _is_null(condition.this, padded)
    return _is_null(condition, padded)


def _is_null(node: Expr, padded: Collection[Expr], *, or_zero: bool = False) -> bool:
    match node:
        case exp.Column() | exp.Null():
            return node in padded or isinstance(node, exp.Null)
        case exp.Literal():
            return or_zero and node.is_number and not float(node.name)
        case exp.Between() | exp.In():
            return _is_null(node.this, padded)
        case exp.Case():
            taken = (b for b in node.args["ifs"] if not _is_skipped(b, node, padded))
            results = [*(b.args["true"] for b in taken), node.args.get("default") or exp.Null()]
            return all(_is_null(result, padded, or_zero=or_zero) for result in results)
    if called(node) in ("coalesce", "ifnull"):
        return all(_is_null(part, padded, or_zero=or_zero) for part in node.expressions)
    if called(node) == "nullif":
        return _is_null(node.expressions[0], padded)
    strict = isinstance(node, _STRICT) or called(node) in SCALARS - SKIP_NULLS
    return strict and any(_is_null(part, padded) for part in node.iter_expressions())


def _is_skipped(branch: Expr, case: Expr, padded: Collection[Expr]) -> bool:
    return _is_null(case.this, padded) if case.this else rejects(branch.this, padded)
