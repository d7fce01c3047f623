"""Keys have one spelling.

Values that SQL counts as equal but prints differently, such as 0.0 and −0.0, or 'a' and 'A' under
a collation, would let one person choose how a group's key is shown.
"""

from sqlglot import exp

from dpsql.sql.trees import Expr, call, cast, template, try_cast
from dpsql.sql.types import Kind, kind

_TRAVELS = "travels"


def can_be_key(type_: str) -> bool:
    return kind(type_) not in (Kind.INTERVAL, Kind.BLOB, Kind.OTHER)


def one_spelling(key: Expr, type_: str) -> Expr:
    if kind(type_) is Kind.TEXT:
        return exp.Collate(this=key.copy(), expression=exp.to_identifier("binary", quoted=True))
    if kind(type_) is Kind.FLOAT:
        plain = "CASE WHEN $key = 0 THEN 0 WHEN isnan($key) THEN $nan ELSE $key END"
        return template(plain, key=key, nan=cast(exp.Literal.string("nan"), type_))
    return key


def tie_breakers(value: Expr, type_: str) -> tuple[Expr, ...]:
    """Terms of ORDER BY that leave a tie only between values that nothing can tell apart."""
    terms = [one_spelling(value, type_) if kind(type_) is Kind.TEXT else value.copy()]
    if kind(type_) is Kind.FLOAT:
        terms.append(call("signbit", value))
    if kind(type_) in (Kind.INTERVAL, Kind.OTHER):
        terms.append(try_cast(value, "VARCHAR"))
    return tuple(exp.Ordered(this=term, nulls_first=False) for term in terms)


def as_text(key: Expr, type_: str) -> Expr:
    """The text by which a key travels. A few extreme dates do not survive that, and give NULL."""
    text = cast(try_cast(key, type_), "VARCHAR")
    text = call("try", text if type_ == "VARCHAR" else cast(cast(text, type_), "VARCHAR"))
    text.meta[_TRAVELS] = True
    return text


def travelling(node: Expr) -> Expr | None:
    """The key, if the node is its `as_text`."""
    return node.find(exp.TryCast) if node.meta_get(_TRAVELS) else None
