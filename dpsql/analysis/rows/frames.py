"""A window's frame, in a form that no row can make fail.

    ORDER BY n RANGE 0.5 PRECEDING   →   ORDER BY CAST(n AS DECIMAL(12,1)) RANGE 0.5 PRECEDING

For a RANGE, the engine casts the key and both ends to one type and adds them, all outside TRY. So
they are given in one type already, and a key to which an end cannot be added counts as NULL.
"""

import re
from collections.abc import Sequence

from sqlglot import exp

from dpsql.analysis.refusal import refusal
from dpsql.analysis.rows.workspace import Workspace
from dpsql.sql.trees import Expr, call, cast, combine, select, template, try_cast
from dpsql.sql.types import MOMENTS, NUMBERS, Kind, kind

_MOST_DIGITS = 38
_MOST_YEARS, _YEAR = 1000, 366  # every engine can move an ordinary date this far
_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INTEGER": 10, "BIGINT": 20, "HUGEINT": 39}
_WIDER = {"UBIGINT": "HUGEINT", "HUGEINT": "HUGEINT", "UHUGEINT": "UHUGEINT"}  # than BIGINT
_NUMBER = re.compile(r"[0-9]{0,18}(\.[0-9]{0,18})?|[0-9.]+[eE][+-]?[0-9]+")


def safe_frame(
    window: Expr, order: tuple[Expr, ...], work: Workspace
) -> tuple[Expr | None, tuple[Expr, ...]]:
    """The window's frame, and its guarded `order` as that frame needs it."""
    if not window.args.get("spec"):
        return None, order
    frame = window.args["spec"].copy()
    gaps = {side: gap for side in ("start", "end") if isinstance(gap := frame.args.get(side), Expr)}
    if frame.text("kind").upper() != "RANGE" or not gaps:
        for gap in gaps.values():
            require_count(gap, 0, window)
        return frame, order
    if not all(_is_number(gap) or _is_interval(gap) for gap in gaps.values()):
        hint = "Give an INTERVAL, or a number of up to 18 digits before and after its point."
        reason = "the ends of a frame must be written out, and neither negative nor very long"
        raise refusal(reason, window, hint)
    key_type, gap_type = _types(window, list(gaps.values()), work)
    key, tests = try_cast(order[0].this, key_type), []
    for side, gap in gaps.items():
        frame.set(side, typed := cast(gap, gap_type))
        is_down = (frame.text(f"{side}_side").upper() == "PRECEDING") != bool(
            order[0].args.get("desc")
        )
        test = "$key - $gap <= $key" if is_down else "$key + $gap >= $key"
        tests.append(call("try", template(test, key=key, gap=typed)))
    key = template("CASE WHEN $reaches THEN $key END", reaches=combine(exp.And, tests), key=key)
    return frame, (exp.Ordered(**{**order[0].args, "this": key}),)


def require_count(value: Expr, least: int, window: Expr) -> None:
    if not (isinstance(value, exp.Literal) and value.is_int and least <= int(value.name) < 10**9):
        raise refusal(f"this window needs a whole number from {least} up, written out", window)


def _types(window: Expr, gaps: Sequence[Expr], work: Workspace) -> tuple[str, str]:
    """The type for the key, and the type for the ends."""
    terms = window.args["order"].expressions if window.args.get("order") else []
    if len(terms) != 1 or not terms[0].find(exp.Column):
        raise refusal("RANGE needs an order by one number, date or timestamp", window)
    key, *ends = work.results([terms[0].this, *gaps])
    kinds = set(map(kind, ends))
    if kind(key) in NUMBERS and kinds <= NUMBERS:
        common = _common_number(key, ends, window)
        return common, common
    if kind(key) is Kind.DATE and kinds == {Kind.INTEGER}:
        _limit_days([int(gap.name) for gap in gaps], window)
        return key, "INTEGER"
    if kind(key) in MOMENTS and kinds == {Kind.INTERVAL}:
        (seconds,) = work.rows(select(call("epoch", gap) for gap in gaps))
        _limit_days([each / 86400 for each in seconds], window)
        (moved,) = work.results([exp.Add(this=cast(exp.Null(), key), expression=gaps[0].copy())])
        return moved, "INTERVAL"
    hint = "Order by a number and give numbers, or by a date or timestamp and give INTERVALs."
    raise refusal("RANGE needs a key and ends of types that go together", window, hint)


def _common_number(key: str, ends: list[str], window: Expr) -> str:
    types = [key, *ends]
    if floats := {each for each in types if kind(each) is Kind.FLOAT}:
        return "DOUBLE" if "DOUBLE" in floats else "FLOAT"
    if all(kind(each) is Kind.INTEGER for each in types):
        return _WIDER.get(key, "BIGINT")
    wholes, scales = zip(*map(_digits, types), strict=True)
    room = _MOST_DIGITS - max(scales)
    gaps = (gap for gap in window.args["spec"].iter_expressions() if gap.is_number)
    if any(float(gap.name) >= 10**room for gap in gaps):
        reason = f"this RANGE would need numbers of over {_MOST_DIGITS} digits"
        raise refusal(reason, window, "Cast the key to DOUBLE, or give fewer decimal places.")
    return f"DECIMAL({min(max(wholes) + 1, room) + max(scales)},{max(scales)})"


def _digits(type_: str) -> tuple[int, int]:
    """The most that it has before its point and after it."""
    if kind(type_) is Kind.INTEGER:
        return _DIGITS[type_.removeprefix("U")], 0
    width, scale = map(int, re.findall("[0-9]+", type_))
    return width - scale, scale


def _limit_days(days: list[float], window: Expr) -> None:
    if max(days) > _MOST_YEARS * _YEAR:
        reason = f"a frame may reach at most {_MOST_YEARS:,} years from its row"
        raise refusal(reason, window, "Write UNBOUNDED for an end with no limit.")


def _is_number(gap: Expr) -> bool:
    is_plain = isinstance(gap, exp.Literal) and gap.is_number and _NUMBER.fullmatch(gap.name)
    return bool(is_plain) and float(gap.name) < 1e18


def _is_interval(gap: Expr) -> bool:
    if isinstance(gap, exp.Interval) or (type(gap) is exp.Cast and gap.to.is_type("interval")):
        text = gap.this.name if isinstance(gap.this, exp.Literal) else ""
        return bool(re.fullmatch(r"(?i)(?!.*ago)[0-9a-z.: ]+", text))
    return False
