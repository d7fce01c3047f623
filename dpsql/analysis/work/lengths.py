"""How long a computed text can be, in characters.

replace(left(name, 5), 'a', 'xyz') || '!'   →   5 × 3 + 1
"""

from collections.abc import Sequence

from sqlglot import exp

from dpsql.analysis.syntax.functions import NUMERIC
from dpsql.analysis.work.amounts import Amount, evaluated, largest, total
from dpsql.sql.trees import Expr, called

SHORT = 32  # a number, a date or a hash, once it is cast to text

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg)
_SHORT_RESULTS = NUMERIC | {
    *("length", "len", "char_length", "character_length", "strlen", "strpos", "instr", "ascii"),
    *("md5", "contains", "starts_with", "ends_with", "prefix", "suffix", "count", "sum"),
    *("regexp_matches", "regexp_full_match"),
}
_DATE_FORMAT_GROWTH = 15  # %c is a whole timestamp


def length_of(node: Expr, parts: Sequence[Amount]) -> Amount:
    """From the lengths of its children. It is not for columns, aggregates and subqueries."""
    if isinstance(node, exp.Literal):
        return len(node.name)
    if isinstance(node, exp.Predicate | exp.Connector | exp.Not):
        return len("false")
    if isinstance(node, exp.DPipe):
        return total(parts)
    if isinstance(node, _ARITHMETIC) or (name := called(node)) in _SHORT_RESULTS:
        return SHORT
    match name, node.expressions:
        case "concat", _:
            return total(parts)
        case "concat_ws", [_, *_]:
            return total(parts) + parts[0] * len(parts)
        case "replace", [_, old, new]:
            return parts[0] * max(1, len(new.name) / max(1, len(old.name)))
        case "regexp_replace", [_, _, new, *options]:
            each = len(new.name) if any("g" in o.name for o in options) else new.name.count("\\")
            return parts[0] * (1 + each) + len(new.name)
        case "strftime", [_, _]:
            return parts[1] * _DATE_FORMAT_GROWTH
        case "lpad" | "rpad", [_, exp.Literal(is_int=True) as width, *_]:
            return int(width.name)
        case ("left" | "right", [_, width]) | ("substr" | "substring", [_, _, width]):
            is_cut = isinstance(width, exp.Literal) and width.is_int
            if is_cut and int(width.name) < evaluated(parts[0]):
                return int(width.name)
    return largest(parts)
