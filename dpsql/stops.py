"""Ways in which a query ends early, raised where it is not known whether it has been charged.

`curator/attempt.py` knows, and turns each into the error that an analyst sees.
"""

from dpsql.errors import OperationalError


class Stop(OperationalError):
    """Also raised as it is, by work that is no analyst's statement."""


class OutOfTime(Stop):
    """It carries nothing, so it cannot tell how far the query got."""

    def __str__(self) -> str:
        return "The time limit has passed."


class OutOfMemory(Stop):
    """Nor does this."""

    def __str__(self) -> str:
        return "There is not enough memory."


class Cancelled(Stop):
    def __str__(self) -> str:
        return "The query was cancelled."


class Incident(Stop):
    """A served query has failed in a way that private rows could decide. It does not say how."""

    def __init__(self, analyst: str) -> None:
        super().__init__(
            "The query failed after its charge: it ran out of time or memory, or met a fault. As "
            "that could depend on private rows, you get no more paid answers until the owner runs "
            f"`dpsql token resume {analyst}`."
        )


class Failed(Stop):
    """Its message quotes no row, but may name a file, a host or a role of the owner's."""


class BadValue(Failed):
    """SQL has failed on public or noisy values, so anyone may see its message."""


class TooLarge(Stop):
    """Public or released values have passed a limit."""

    def __init__(self, limit: str, hint: str) -> None:
        super().__init__(limit)
        self.limit, self.hint = limit, hint
