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


class Failed(Stop):
    """Its message quotes no row, but may name a file, a host or a role of the owner's."""


class BadValue(Failed):
    """SQL has failed on public or noisy values, so anyone may see its message."""


class TooLarge(Stop):
    """Public or released values have passed a limit."""

    def __init__(self, limit: str, hint: str) -> None:
        super().__init__(limit)
        self.limit, self.hint = limit, hint
