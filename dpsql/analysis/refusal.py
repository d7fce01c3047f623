"""Refusals that point at their place in the query."""

from sqlglot import exp

from dpsql.errors import RefusedError


def refusal(reason: str, at: exp.Expr | None = None, hint: str = "") -> RefusedError:
    places = [node.meta for node in at.walk() if "start" in node.meta] if at else []
    span = (min(p["start"] for p in places), max(p["end"] for p in places) + 1) if places else None
    return RefusedError(reason, at=span, hint=hint)
