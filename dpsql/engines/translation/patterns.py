"""LIKE patterns and regular expressions, in the forms that every engine reads alike.

An engine may match by recursion, and a long text could then fill its stack. So a pattern must be
a constant of a limited length, and may repeat single characters only.
"""

import math
import re
from dataclasses import replace

from dpsql.analysis.syntax import regex
from dpsql.analysis.syntax.regex import Branches, Piece
from dpsql.engines.translation.backtracking import linear
from dpsql.engines.translation.values import Unsupported

MAX_LENGTH = 500
_MAX_REPEATS = 255  # in all the counts of a pattern
_MAX_OPTIONAL, _MAX_INNER_ANCHORS = 24, 4
_MAX_SPREAD = 3000  # the repeats that may be skipped, times the characters that are told apart

_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": " \t\n\f\r"}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r"}
_ONE = r"\\[^0-9A-Za-z]|\\[tnr]"
_MEMBER = re.compile(
    rf"\\(?P<set>[dws])|(?P<low>{_ONE}|[^\\\[\]])(?:-(?P<high>{_ONE}|[^\\\[\]]))?", re.DOTALL
)
_ATOM = re.compile(
    rf"""(?P<one>{_ONE}|[^\\\[\].{{}}]) | (?P<any>\.) | \\(?P<set>[dwsDWS])
    | \[(?P<not>\^?+)(?P<members>(?:{_ONE}|\\[dws]|[^\\\[\]])+)\]""",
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
    try:
        tree = regex.parse(_checked(pattern))
    except regex.NotAllowed:
        raise Unsupported("this regular expression") from None
    _limit_compiling(tree)
    tree = _portable(tree, end_of_text)
    if whole:
        inner = tree[0] if len(tree) == 1 else (Piece("(?:", tree),)
        tree = ((Piece("^", is_anchor=True), *inner, Piece(end_of_text, is_anchor=True)),)
    return _written(linear(tree) if backtracks else tree)


def _limit_compiling(tree: Branches) -> None:
    """An engine may compile a pattern only once a row reaches it, so that must be quick.

    PostgreSQL takes seconds for a hundred optional classes, or for twenty groups such as (^|$|a).
    """
    every = list(regex.pieces(tree))
    counts = (piece.least if piece.most == math.inf else piece.most for piece in every)
    if sum(count for count in counts if count > 1) > _MAX_REPEATS:
        raise Unsupported(f"a pattern that counts over {_MAX_REPEATS} repeats")
    inner = [branch for piece in every for branch in piece.branches]
    optional = sum(not piece.least for piece in every) + inner.count(())
    anchors = sum(piece.is_anchor for branch in inner for piece in branch)
    skipped = sum(1 if p.most == math.inf else p.most - p.least for p in every) + inner.count(())
    spread = skipped * len({mark for piece in every for mark in piece.text})
    if optional > _MAX_OPTIONAL or anchors > _MAX_INNER_ANCHORS or spread > _MAX_SPREAD:
        raise Unsupported("a regular expression with this many optional parts or anchors in groups")


def _portable(branches: Branches, end_of_text: str) -> Branches:
    def portable(piece: Piece) -> Piece:
        if piece.text in ("(", "(?:") and piece.most == 1:
            return replace(piece, text="(?:", branches=_portable(piece.branches, end_of_text))
        if piece.text in ("^", "$"):
            return replace(piece, text="^" if piece.text == "^" else end_of_text)
        if piece.branches or not (atom := _ATOM.fullmatch(piece.text)):
            raise Unsupported("this regular expression")
        return replace(piece, text=_atom(atom))

    return tuple(tuple(map(portable, branch)) for branch in branches)


def _written(branches: Branches) -> str:
    def written(piece: Piece) -> str:
        once = f"{piece.text}{_written(piece.branches)})" if piece.branches else piece.text
        if piece.most == math.inf:  # an engine may recurse for {2,} where it does not for *
            return f"{once}{{{piece.least}}}" * bool(piece.least) + f"{once}*"
        return once if piece.least == piece.most == 1 else f"{once}{{{piece.least},{piece.most}}}"

    return "|".join("".join(map(written, branch)) for branch in branches)


def _atom(piece: re.Match[str]) -> str:
    if name := piece["set"]:
        return f"[{'^' * name.isupper()}{_CLASSES[name.lower()]}]"
    if members := piece["members"]:
        return f"[{piece['not']}{''.join(map(_member, _MEMBER.finditer(members)))}]"
    return _literal(piece["one"]) if piece["one"] else "[^\n]"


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
