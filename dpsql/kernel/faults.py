"""How the kernel refuses what it is asked."""

from dpsql.errors import InternalError


def require(condition: object, fault: str) -> None:
    """Stop the query at a fault outside the kernel. The condition must not depend on a row."""
    if not condition:
        raise InternalError(
            f"dpsql stopped a fault of its own, and released nothing: {fault}. "
            "Please report the query."
        )
