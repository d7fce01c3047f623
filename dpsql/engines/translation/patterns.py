"""LIKE patterns and regular expressions, in the forms that every engine reads alike.

An engine may match by recursion, and a long text could then fill its stack. So a pattern must be
a constant of a limited length, and may repeat single characters only.
"""

import re

from dpsql.engines.translation.values import Unsupported

MAX_LENGTH = 500
_MAX_REPEATS = 255  # in all the counts of a pattern
_MAX_LOOPS, _MAX_WAYS = 3, 1000  # on an engine that backtracks

_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": " \t\n\f\r"}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r"}
_ONE = r"\\[^0-9A-Za-z]|\\[tnr]"
_MEMBER = re.compile(
    rf"\\(?P<set>[dws])|(?P<low>{_ONE}|[^\\\[\]])(?:-(?P<high>{_ONE}|[^\\\[\]]))?", re.DOTALL
)
_PIECE = re.compile(
    rf"""(?: (?P<one>{_ONE}|[^\\\[\]().^$|*+?{{}}]) | (?P<any>\.) | \\(?P<set>[dwsDWS])
        | \[(?P<not>\^?)(?P<members>(?:{_ONE}|\\[dws]|[^\\\[\]])+)\]
      ) (?: (?P<times>[*+?]|\{{(?P<least>[0-9]+)(?:,(?P<most>[0-9]*))?\}}) \?? )?
    | (?P<open>\((?:\?:)?) | (?P<mark>\)\??|[|^]) | (?P<end>\$)""",
    re.VERBOSE | re.DOTALL,
)


def like(pattern: str | None, escape: str = "") -> str:
    """The same pattern with a backslash as its escape."""
    characters, written = iter(_checked(pattern)), []
    for character in characters:
        literal = next(characters, "") if character == escape else None
        is_special = character == "\\" if literal is None else literal in ("%", "_", "\\")
        written.append("\\" * is_special + (character if literal is None else literal))
    return "".join(written)


def regular(pattern: str | None, end_of_text: str, *, whole: bool, backtracks: bool) -> str:
    """An expression that finds a match in the same texts as this one of RE2's."""
    pattern, place, repeats, written = _checked(pattern), 0, 0, []
    pieces: list[re.Match[str]] = []
    while place < len(pattern):
        if not (piece := _PIECE.match(pattern, place)):
            raise Unsupported("this regular expression")
        repeats += max(int(piece[end] or 0) for end in ("least", "most"))
        if repeats > _MAX_REPEATS:
            raise Unsupported(f"a pattern that counts over {_MAX_REPEATS} repeats")
        written.append(end_of_text if piece["end"] else _atom(piece) + (piece["times"] or ""))
        place = piece.end()
        pieces.append(piece)
    if backtracks:
        _limit_choices(pieces)
    return f"^(?:{''.join(written)}){end_of_text}" if whole else "".join(written)


def _limit_choices(pieces: list[re.Match[str]]) -> None:
    """Each multiplies the ways in which a match can be tried."""
    varying = [p["times"] for p in pieces if p["times"] and (not p["least"] or "," in p["times"])]
    bars = sum(p["mark"] == "|" for p in pieces)
    ways = (bars + 1) ** min(bars, sum(bool(p["open"]) for p in pieces) + 1)
    ways *= 2 ** (varying.count("?") + sum(p["mark"] == ")?" for p in pieces))
    if len(varying) - varying.count("?") > _MAX_LOOPS or ways > _MAX_WAYS:
        raise Unsupported("a regular expression with this many repeats and choices")


def _atom(piece: re.Match[str]) -> str:
    if name := piece["set"]:
        return f"[{'^' * name.isupper()}{_CLASSES[name.lower()]}]"
    if members := piece["members"]:
        return f"[{piece['not']}{''.join(map(_member, _MEMBER.finditer(members)))}]"
    if piece["one"]:
        return _literal(piece["one"])
    return "[^\n]" if piece["any"] else "(?:" if piece["open"] else piece["mark"]


def _member(found: re.Match[str]) -> str:
    if found["set"]:
        return _CLASSES[found["set"]]
    return _literal(found["low"]) + (f"-{_literal(found['high'])}" if found["high"] else "")


def _literal(written: str) -> str:
    character = _CONTROLS.get(written[1], written[1]) if len(written) > 1 else written
    is_mark = character.isascii() and character.isprintable() and not character.isalnum()
    return "\\" * is_mark + character


def _checked(pattern: str | None) -> str:
    if pattern is None or len(pattern) > MAX_LENGTH:
        raise Unsupported(f"a pattern that is not a constant of up to {MAX_LENGTH} characters")
    return pattern
