"""The grammar of the regular expressions that may be matched against private text.

    a(b|c)*   →   [[Piece('a'), Piece('(', [[Piece('b')], [Piece('c')]], least=0, most=inf)]]

It is the part of RE2's syntax in which a match starts and ends between whole characters. RE2 works
on bytes, so `\\B` and `\\C` can cut a character in two, and TRY does not catch what follows.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

MAX_SIZE = 1000  # steps, each of which RE2 may take for each character of a text
_MAX_DEPTH = 20
_PROPERTY_SIZE = 50  # a class such as \pL compiles to hundreds of byte ranges

_ESCAPED = r"\\[ -/:-@\[-`{-~afnrtv] | \\x[0-9A-Fa-f]{2} | \\x\{[0-9A-Fa-f]{1,6}\}"
_SET = r"\\[dswDSW] | \\[pP](?:[A-Z]|\{\^?[A-Za-z_]+\})"
# RE2 can read the `[` of a `[:` as the end of a range, or look far ahead for its `:]`.
_MEMBER = rf"{_ESCAPED} | {_SET} | \[:\^?[a-z]+:\] | (?!-?\[:)[^\\\]]"
_COUNT = "0|[1-9][0-9]{0,8}"
_TOKEN = re.compile(
    rf"""(?P<times> (?: [*+?] | \{{ (?P<least>{_COUNT}) (?P<comma>,(?P<most>{_COUNT})?)? \}} ) \?? )
    | (?P<anchor> [$^] | \\[Abz] | \(\?[imsU]*-?[imsU]+\) )
    | (?P<open> \((?!\?) | \(\?P<\w+> | \(\?(?:[imsU]*-?[imsU]+)?: )
    | (?P<mark> [|)] )
    | (?P<one> {_ESCAPED} | {_SET} | \[\^?+\]?+(?:{_MEMBER})*+\] | [^\\\[(] )""",
    re.VERBOSE,
)
_TIMES = {"*": (0, math.inf), "+": (1, math.inf), "?": (0, 1)}


class NotAllowed(Exception):
    """Its text says what a pattern has that the grammar has not."""


@dataclass(frozen=True)
class Piece:
    """One character, an anchor or a group, and how often it is repeated."""

    text: str  # of a group, only what opens it
    branches: "Branches" = ()
    least: int = 1
    most: float = 1
    is_anchor: bool = False  # it takes no character. Flags such as (?i) count as anchors


Branches = tuple[tuple[Piece, ...], ...]


def parse(pattern: str) -> Branches:
    groups: list[tuple[str, list[list[Piece]]]] = [("", [[]])]
    place, can_repeat = 0, False
    while place < len(pattern):
        token, branches = _TOKEN.match(pattern, place), groups[-1][1]
        if not token:
            raise NotAllowed(f"`{pattern[place : place + 2]}`")
        if (token["times"] and not can_repeat) or (token[0] == ")" and len(groups) == 1):
            raise NotAllowed(f"`{token[0]}` in this place")
        if token["times"]:
            least, most = _TIMES.get(token[0][0]) or _counts(token)
            branches[-1][-1] = replace(branches[-1][-1], least=least, most=most)
        elif token["open"]:
            groups.append((token[0], [[]]))
        elif token[0] == ")":
            opening, inner = groups.pop()
            groups[-1][1][-1].append(Piece(opening, tuple(map(tuple, inner))))
        elif token[0] == "|":
            branches.append([])
        else:
            branches[-1].append(Piece(token[0], is_anchor=bool(token["anchor"])))
        if len(groups) > _MAX_DEPTH:
            raise NotAllowed(f"groups nested {_MAX_DEPTH} deep")
        place, can_repeat = token.end(), bool(token["one"]) or token[0] == ")"
    if len(groups) > 1:
        raise NotAllowed("a `(` that is not closed")
    return tuple(map(tuple, groups[0][1]))


def pieces(branches: Branches) -> Iterator[Piece]:
    for branch in branches:
        for piece in branch:
            yield piece
            yield from pieces(piece.branches)


def size(branches: Branches) -> int:
    """About how many steps it compiles to. RE2 writes out a counted repeat."""

    def of(piece: Piece) -> int:
        once = 1 + size(piece.branches) + _PROPERTY_SIZE * piece.text.lower().count(r"\p")
        return once * max(1, piece.least if piece.most == math.inf else int(piece.most))

    return sum(of(piece) for branch in branches for piece in branch) + max(len(branches) - 1, 0)


def captures(branches: Branches) -> int:
    return sum(bool(p.branches) and not p.text.endswith(":") for p in pieces(branches))


def rereads(branches: Branches) -> bool:
    """Whether finding every match can take time quadratic in the text, as with `a*b|a` in `aaaa`.

    A search reads far past the end of its match only in a loop that comes to nothing. That cannot
    be a loop that ends the pattern. If every match must pass through the loop, the next match ends
    beyond what was read. A branch that starts with ^ is tried only once.
    """
    by_line = any(p.text.startswith("(?") and "m" in p.text for p in pieces(branches))
    starts = (Piece(r"\A", is_anchor=True), *[Piece("^", is_anchor=True)] * (not by_line))
    anywhere = tuple(branch for branch in branches if not branch or branch[0] not in starts)
    return _has_idle_loop(anywhere, is_needed=True, is_last=True)


def _has_idle_loop(branches: Branches, *, is_needed: bool, is_last: bool) -> bool:
    is_needed &= len(branches) == 1
    for branch in branches:
        for place, piece in enumerate(branch, 1):
            ends = is_last and all(later.least == 0 for later in branch[place:])
            if piece.most == math.inf and not (is_needed or ends):
                return True
            needed, last = is_needed and piece.least == 1, ends and piece.least <= 1
            if _has_idle_loop(piece.branches, is_needed=needed, is_last=last):
                return True
    return False


def _counts(token: re.Match[str]) -> tuple[int, float]:
    least = int(token["least"])
    most = int(token["most"]) if token["most"] else math.inf if token["comma"] else least
    if most < least:
        raise NotAllowed(f"`{token[0]}`")
    return least, most
