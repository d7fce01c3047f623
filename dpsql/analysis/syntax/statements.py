"""Split text into statements, and tell the three kinds apart."""

import re
from dataclasses import dataclass

from sqlglot import TokenError, TokenType
from sqlglot.tokenizer_core import Token

from dpsql.errors import RefusedError
from dpsql.sql.dialect import DIALECT

MAX_CHARACTERS = 100_000

_SET = re.compile(r"SET\s+(?:SESSION\s+)?(\w+)\s*(?:=|\bTO\b)\s*(.*)", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"('?)(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\1", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Query:
    text: str


@dataclass(frozen=True)
class Explain:
    text: str


@dataclass(frozen=True)
class Set:
    name: str
    value: float


def tokenize(text: str) -> list[Token]:
    try:
        return DIALECT.tokenize(text)
    except TokenError:
        hint = "Look for a quote or a comment that is not closed."
        raise RefusedError("this is not valid SQL", hint=hint) from None


def split(text: str) -> tuple[list[str], str]:
    """The statements that a semicolon ends, and the text after the last of them."""
    tokenizer = DIALECT.tokenizer()
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:  # an open quote: what came before it still stands
        tokens = tokenizer.tokens
    statements, start = [], 0
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            statements.append(text[start : token.start].strip())
            start = token.end + 1
    return [statement for statement in statements if not is_blank(statement)], text[start:]


def is_blank(text: str) -> bool:
    """Whether there is nothing here but space and comments."""
    try:
        return not DIALECT.tokenize(text)
    except TokenError:
        return False


def classify(text: str) -> Query | Explain | Set:
    if len(text) > MAX_CHARACTERS:
        hint = "Split it into several, or ask the owner to make a long list a public table."
        raise RefusedError(f"a statement may have at most {MAX_CHARACTERS:,} characters", hint=hint)
    if not is_text(text):
        raise RefusedError("the statement holds a NUL or a character that is not valid Unicode")
    statements, rest = split(text)
    statements += [] if is_blank(rest) else [rest.strip()]
    if len(statements) != 1:
        raise RefusedError(f"expected one statement, not {len(statements)}")
    (text,) = statements
    tokens = tokenize(text)
    if tokens[0].token_type is TokenType.COMMAND and tokens[0].text.upper() == "EXPLAIN":
        return Explain(text[tokens[0].end + 1 :].strip())
    if tokens[0].token_type is TokenType.SET:
        return _set(text[tokens[0].start : tokens[-1].end + 1])
    return Query(text)


def is_text(text: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", text)


def _set(text: str) -> Set:
    found = _SET.fullmatch(text)
    if not found or found[1].lower() not in ("epsilon", "delta") or not _NUMBER.fullmatch(found[2]):
        hint = "Write  SET epsilon = 0.5  or  SET delta = 1e-7"
        raise RefusedError("only epsilon and delta can be set, each to a number", hint=hint)
    return Set(found[1].lower(), float(found[2].strip("'")))
