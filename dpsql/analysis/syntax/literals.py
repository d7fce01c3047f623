"""What each argument that steers a function may be, where the function can meet a private row.

TRY catches the failures that values cause, but a pattern, a format or a unit selects other code in
the engine, which can fail in other ways or run for long. So each has a grammar, and whatever is
outside it is refused. A parameter is a literal by now.
"""

import re
import string

from sqlglot import exp

from dpsql.analysis.refusal import refusal
from dpsql.analysis.syntax import regex
from dpsql.analysis.syntax.functions import LITERAL_ARGUMENTS
from dpsql.sql.trees import Expr, called, nodes
from dpsql.sql.types import fold

MAX_LIKE = 500  # characters. LIKE takes at most this many steps for each character of a text
MAX_FORMAT = 200  # characters

_ESCAPES = set(string.punctuation) - {"%", "_"}
_FLAGS = {"regexp_replace": "cilmnpsg", "regexp_extract": "cilmnpsk"}
_READ = "aAbBcdfgGhHIjmMnpSTuUVwWxXyYz%"  # strptime's %Z fails on a text that names no zone
_UNPADDED = "dHIjmMSy"
_ZONE = re.compile(r"[A-Za-z0-9_+:/-]{1,64}")
_PART = re.compile(
    r"""(year|yr|month|mon|day|decade|dec|quarter|week|hour|hr|minute|min|second|sec)s?
    | (millisecond|msecond|msec|microsecond|usecond|usec)s? | [ydwhms] | ms | us | c | cent
    | century | centuries | millennium | millenniums | millennia | millenium | mils?
    | dayofmonth | dayofweek | weekday | dow | isodow | dayofyear | doy | weekofyear | yearweek
    | isoyear | epoch | era | julian | jd | timezone | timezone_hour | timezone_minute""",
    re.VERBOSE,
)
_WRITTEN_OUT = (
    *(exp.Literal, exp.Null, exp.Interval, exp.Var, exp.Cast, exp.DataType),
    *(exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div),
)
_REGEX_HINT = (
    r"Use characters, classes, groups, |, repeats, ^, $ and \b. Put \ before a mark that stands "
    "for itself."
)


def allow_literals(node: Expr) -> None:
    """Refuse one step if an argument that steers it is outside its grammar."""
    if isinstance(node, exp.Like | exp.ILike):
        _allow_like(node, spelled_out(node.expression) or "")
    if not (name := called(node)):
        return
    require_literals(node)
    arguments = node.expressions
    match name, [argument.name for argument in arguments]:
        case _, [_, pattern, escape] if name.endswith("_escape"):
            _allow_like(node, pattern)
            _allow_escape(node, pattern, escape)
        case _ if name.startswith("regexp_"):
            _allow_regex(node, *arguments[1:])
        case "strftime", [_, _]:
            _allow_format(arguments[1], _READ + "Z")
        case "strptime" | "try_strptime", [_, _]:
            _allow_format(arguments[1], _READ)
        case "timezone", [_, _]:
            _allow_zone(arguments[0])
        case "time_bucket", _:
            _allow_bucket(node)
        case _, [part, *_] if name.startswith("date") and name in LITERAL_ARGUMENTS:
            if not _PART.fullmatch(fold(part)):
                hint = "Use year, quarter, month, week, day, hour, minute, second or the like."
                raise refusal("this is not a part of a date", arguments[0], hint)


def require_literals(call: Expr) -> None:
    for position in LITERAL_ARGUMENTS.get(called(call), ()):
        for argument in call.expressions[position : position + 1]:
            if not isinstance(argument, exp.Literal):
                reason = f"argument {position + 1} of `{called(call)}` must be written out"
                raise refusal(reason, argument, "Give a number, text in quotes or a ? parameter.")


def spelled_out(text: Expr) -> str | None:
    """The value of literals that are joined, as in '%' || ? || '%'. NULL counts as empty."""
    if isinstance(text, exp.Literal | exp.Null):
        return text.name if isinstance(text, exp.Literal) else ""
    if not isinstance(text, exp.DPipe) and called(text) != "concat":
        return None
    parts = [spelled_out(part) for part in text.iter_expressions()]
    return None if None in parts else "".join(filter(None, parts))


def has_computed_pattern(node: Expr) -> bool:
    return isinstance(node, exp.Like | exp.ILike) and spelled_out(node.expression) is None


def _allow_like(node: Expr, pattern: str) -> None:
    if len(pattern) > MAX_LIKE:
        reason = f"a LIKE pattern may have at most {MAX_LIKE} characters"
        raise refusal(reason, node, "Use =, starts_with, ends_with or contains.")


def _allow_escape(node: Expr, pattern: str, escape: str) -> None:
    if escape not in _ESCAPES or (len(pattern) - len(pattern.rstrip(escape))) % 2:
        hint = "Use a mark such as ! or \\, and do not end the pattern with it."
        raise refusal("this ESCAPE is not supported", node, hint)


def _allow_regex(call: Expr, pattern: Expr, *rest: Expr) -> None:
    name, others = called(call), list(rest)
    new = others.pop(0) if name == "regexp_replace" else None
    is_numbered = name == "regexp_extract" and others and not (others[0].is_string and not rest[1:])
    if is_numbered and not re.fullmatch("[0-9]", (group := others.pop(0)).name):
        raise refusal("a group is a number from 0 to 9", group, "0 is the whole match.")
    flags, known = "".join(each.name for each in others), _FLAGS.get(name, "cilmnps")
    if not set(flags) <= set(f"{known} "):
        hint = f"Use any of {', '.join(known)}."
        raise refusal(f"these options of `{name}` are not supported", others[0], hint)
    try:
        tree = regex.parse("." * len(pattern.name) if "l" in flags else pattern.name)
    except regex.NotAllowed as what:
        reason = f"a regular expression with {what} is not supported on private rows"
        raise refusal(reason, pattern, _REGEX_HINT) from None
    if regex.size(tree) > regex.MAX_SIZE:
        reason = f"this regular expression is too large: it has over {regex.MAX_SIZE:,} steps"
        raise refusal(reason, pattern, "Use + or * in place of large counts, or test length(...).")
    if "g" in flags and regex.rereads(tree):
        reason = "replacing every match of this pattern could take very long on a long text"
        hint = "Replace each alternative in a call of its own, or limit its repeats, as in {1,50}."
        raise refusal(reason, pattern, hint)
    last = min(regex.captures(tree), 9)
    if new and not re.fullmatch(rf"(?:[^\\]|\\[0-{last}\\])*+", new.name):
        hint = rf"Write \\ for a backslash, and \0 to \{last} for the match and its groups."
        raise refusal("this replacement has a backslash that stands for nothing", new, hint)


def _allow_format(format_: Expr, codes: str) -> None:
    if len(format_.name) > MAX_FORMAT:
        reason = f"a format may have at most {MAX_FORMAT} characters"
        raise refusal(reason, format_, "Join long texts to it with ||.")
    for code in re.findall("%(-?.?)", format_.name, re.DOTALL):
        if not re.fullmatch(f"[{codes}]|-[{_UNPADDED}]", code):
            hint = "Use %z, or cast the text to TIMESTAMPTZ." if code == "Z" else "Write %% for %."
            raise refusal(f"%{code} is not supported in this format", format_, hint)


def _allow_zone(zone: Expr) -> None:
    if not _ZONE.fullmatch(zone.name):
        raise refusal("this is not a time zone", zone, "Use a name such as UTC or Europe/Berlin.")


def _allow_bucket(call: Expr) -> None:
    """Only a constant is the same when it is rehearsed as when a row reaches it."""
    for argument in call.expressions[::2]:
        if not all(isinstance(node, _WRITTEN_OUT) for node in nodes(argument)):
            hint = "Write them as in  time_bucket(INTERVAL 2 WEEK, day, DATE '2025-01-06')"
            raise refusal("the width and origin of `time_bucket` must be written out", call, hint)
