"""Windows. Ties that the analysis has settled inside a call must stay settled."""

from collections.abc import Sequence

from sqlglot import exp

from dpsql.analysis.syntax.calls import Call
from dpsql.analysis.syntax.functions import WINDOWS
from dpsql.engines.translation.aggregates import aggregate, below, terms
from dpsql.engines.translation.dialect import Term
from dpsql.engines.translation.formulas import SYNONYMS
from dpsql.engines.translation.values import Unsupported, Value, extent, is_exact, no_lists
from dpsql.engines.translation.writer import Writer
from dpsql.sql.trees import Expr
from dpsql.sql.types import Kind, kind
from dpsql.sql.views import is_serial

_OF_THE_FRAME = {"first_value", "last_value", "nth_value"}
_TYPES = dict.fromkeys(("row_number", "rank", "dense_rank", "ntile"), "BIGINT")
_TYPES |= dict.fromkeys(("percent_rank", "cume_dist"), "DOUBLE")
_FIRST, _LAST, _HERE = "UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING", "CURRENT ROW"


def window(writer: Writer, node: exp.Window) -> Value:
    if is_serial(node):
        return writer.primitive("serial")
    inner, parts = below(writer), Call.of(node.this)
    name, spec = SYNONYMS.get(parts.name, parts.name), node.args.get("spec") or exp.WindowSpec()
    keys = [inner.value(key) for key in node.args.get("partition_by") or ()]
    written = node.args["order"].expressions if node.args.get("order") else []
    order, frame = terms(inner, written), ""
    no_lists(keys)
    if spec.args and (name not in WINDOWS or name in _OF_THE_FRAME):
        frame, order = _frame(inner, spec, order)
    own = terms(inner, parts.order) if name in WINDOWS else []
    if name == "last_value" and own and own[: len(order)] == order and _ends_with_peers(spec):
        keys += [Value(term.sql, term.type) for term in order]  # it is the last of its peers
        frame, order = f"ROWS BETWEEN {_FIRST} AND {_LAST}", own
    elif own:
        frame, order = _in_order(name, own, spec, frame, order)
    if not order and (name in WINDOWS or frame):  # which some engines ask for
        order = [Term(inner.literal(0).sql, "INTEGER", False, False)]
    if name == "count" and parts.distinct and not (order or frame or parts.condition):
        return _distinct_count(writer, inner.value(parts.arguments[0]), keys)
    over = _over(keys, order, frame)
    if name not in WINDOWS:
        return aggregate(writer, parts, over)
    if parts.ignore_nulls:
        over = f" {_option(writer, 'IGNORE NULLS')}{over}"
    values = [inner.value(argument) for argument in parts.arguments]
    if len(values) == 3:
        values[2] = inner.cast(values[2], values[0].type)
    place = 0 if name == "ntile" else 1  # of a count, which is written out
    listed = (v.text or "" if i == place else v.sql for i, v in enumerate(values))
    sql = f"{name}({', '.join(listed)}){over}"
    return writer.typed(sql, _TYPES[name]) if name in _TYPES else Value(sql, values[0].type)


def _over(keys: Sequence[Value], order: Sequence[Term], frame: str = "") -> str:
    clauses = [
        f"PARTITION BY {', '.join(dict.fromkeys(key.sql for key in keys))}" if keys else "",
        f"ORDER BY {', '.join(map(str, order))}" if order else "",
    ]
    return f" OVER ({' '.join(filter(None, [*clauses, frame]))})"


def _distinct_count(writer: Writer, value: Value, keys: Sequence[Value]) -> Value:
    """A value's places from both ends add up to one more than there are values, NULL included."""
    if kind(value.type) is Kind.OTHER:
        raise Unsupported("this use of `count`")
    ends = ([Term(value.sql, value.type, down, down)] for down in (False, True))
    places = " + ".join(f"dense_rank(){_over(keys, end)}" for end in ends)
    null = f"max(CASE WHEN {value.sql} IS NULL THEN 1 ELSE 0 END){_over(keys, [])}"
    return writer.typed(f"{places} - 1 - {null}", "BIGINT")


def _ends_with_peers(spec: Expr) -> bool:
    is_plain = spec.text("kind").upper() != "ROWS" and not spec.args.get("exclude")
    return is_plain and _side(spec, "end") == _HERE


def _in_order(
    name: str, own: list[Term], spec: Expr, frame: str, order: list[Term]
) -> tuple[str, list[Term]]:
    """A frame and an order that pick the row which the call's own order picks."""
    start, end = (_side(spec, side) for side in ("start", "end"))
    is_plain = name in _OF_THE_FRAME and not spec.args.get("exclude")
    by_rows = spec.text("kind").upper() == "ROWS"
    if (
        is_plain
        and by_rows
        and own == order[: len(own)]
        and {t.sql for t in order} == {t.sql for t in own}
    ):
        return frame, order
    takes_all = end == _LAST or (end == _HERE and not order and not by_rows)
    if is_plain and start == _FIRST and takes_all:
        return f"ROWS BETWEEN {_FIRST} AND {_LAST}", own
    refines = own[: len(order)] == order
    if is_plain and refines and (name, start, end) == ("first_value", _FIRST, _HERE):
        return f"ROWS BETWEEN {_FIRST} AND {_HERE}", own
    raise Unsupported(f"`{name}` with this frame or with an ORDER BY of its own")


def _frame(writer: Writer, spec: Expr, order: list[Term]) -> tuple[str, list[Term]]:
    unit, ends = spec.text("kind").upper(), []
    gaps = {
        s: writer.value(gap) for s in ("start", "end") if isinstance(gap := spec.args.get(s), Expr)
    }
    if unit == "RANGE" and gaps:
        order = [_counted(writer, order[0], list(gaps.values()))]
    for side in ("start", "end"):
        gap = gaps.get(side)
        size = gap and (gap.text if unit != "RANGE" else _gap(writer, gap, order[0].type))
        ends.append(f"{size} {spec.text(f'{side}_side').upper()}" if gap else _side(spec, side))
    frame = f"{_option(writer, unit) if unit == 'GROUPS' else unit} BETWEEN {' AND '.join(ends)}"
    if (left_out := spec.text("exclude").upper()) not in ("", "NO OTHERS"):
        frame += f" {_option(writer, 'EXCLUDE')} {left_out}"
    return frame, order


def _counted(writer: Writer, term: Term, gaps: Sequence[Value]) -> Term:
    """The key of a RANGE as a number that any of its gaps can be added to."""
    key = Value(term.sql, term.type)
    if key.type in ("DATE", "TIMESTAMP"):
        by_days = all(kind(gap.type) is Kind.INTEGER for gap in gaps)
        if not by_days and any(gap.type != "INTERVAL" for gap in gaps):
            raise Unsupported("this RANGE")
        key = writer.formula("days($0)" if by_days else "instant($0)", key)
    elif key.type == "FLOAT":
        key = writer.cast(key, "DOUBLE")
    elif kind(key.type) is Kind.INTEGER and extent("BIGINT").holds(extent(key.type)):
        key = writer.cast(key, "BIGINT")
    elif key.type != "DOUBLE" and not is_exact(key.type):
        raise Unsupported(f"RANGE over a {key.type}")
    return Term(key.sql, key.type, term.descending, term.nulls_first)


def _gap(writer: Writer, gap: Value, type_: str) -> str:
    if gap.type == "INTERVAL":
        return gap.sql
    is_finer = is_exact(type_) and not (
        is_exact(gap.type) and extent(gap.type).scale <= extent(type_).scale
    )
    if is_finer or (size := writer.cast(gap, type_)).text is None:
        raise Unsupported("a RANGE whose ends do not fit the type of its key")
    return size.sql


def _side(spec: Expr, side: str) -> str:
    """An end of the frame that is no number, or else ""."""
    if (end := spec.args.get(side)) is None:
        return _FIRST if side == "start" else _HERE
    return "" if isinstance(end, Expr) else f"{end} {spec.text(f'{side}_side')}".strip().upper()


def _option(writer: Writer, name: str) -> str:
    if name not in writer.dialect.window_options:
        raise Unsupported(f"{name} in a window")
    return name
