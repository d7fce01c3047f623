"""The exception tree of PEP 249, the three errors that dpsql adds to it, and a server's own."""

import difflib
import shlex
from collections.abc import Iterable


class Warning(UserWarning):
    """Something the owner should know that does not stop a query."""


class Error(Exception):
    """The base of every error that dpsql raises."""


class InterfaceError(Error):
    """A connection or cursor was used wrongly."""


class DatabaseError(Error):
    """The base of the errors that a query can meet."""


class DataError(DatabaseError):
    """A value cannot be represented."""


class OperationalError(DatabaseError):
    """The data, the engine or the ledger cannot be used."""


class IntegrityError(DatabaseError):
    """Required by PEP 249. dpsql writes no tables, so it is never raised."""


class InternalError(DatabaseError):
    """dpsql has caught itself in a fault."""


class ProgrammingError(DatabaseError):
    """The query or its arguments are wrong."""


class NotSupportedError(DatabaseError):
    """A part of PEP 249 that has no meaning here."""


class PolicyError(InterfaceError):
    """The policy is wrong, or does not fit the data that it names."""


class BudgetError(OperationalError):
    """The budget cannot pay for the query. Nothing was charged."""


class RefusedError(ProgrammingError):
    """The query is not valid SQL, or cannot be made private. Nothing was read or charged."""

    def __init__(self, reason: str, *, at: tuple[int, int] | None = None, hint: str = "") -> None:
        super().__init__(reason)
        self._reason, self._at, self._hint = reason, at, hint
        self._query = ""  # set by whoever holds the text that `at` points into

    def __str__(self) -> str:
        place = _underline(self._query, *self._at) if self._at and self._query else ""
        lines = (f"Refused: {self._reason}.", place, self._hint, "Nothing was charged.")
        return "\n".join(line for line in lines if line)


class Denied(OperationalError):
    """A server turns a request down. A client raises these as plain OperationalError."""


class UnknownToken(Denied):
    def __str__(self) -> str:
        return "The token is missing, unknown or revoked. The owner gives out tokens."


class Suspended(Denied):
    """Raised with the analyst's name. It does not tell the cause, which can depend on the rows."""

    def __str__(self) -> str:
        return (
            "Your paid queries are suspended, because an earlier one failed or ran too long after "
            "its charge. Nothing was charged for this one. Free queries and history still work. "
            f"The owner can run `dpsql token resume {shlex.quote(self.args[0])}`."
        )


class KeyReused(Denied):
    def __str__(self) -> str:
        return "This idempotency key was used for another request. Give each its own."


class Unanswered(Denied):
    def __init__(self, message: str, epsilon: float, delta: float) -> None:
        super().__init__(message)
        self.epsilon, self.delta = epsilon, delta  # what it was charged


class Unavailable(Denied):
    """The server stops, or has a fault that only its owner may be told of."""


def point_into(error: RefusedError, query: str) -> None:
    """Let a refusal show its place in the query."""
    error._query = query


def parts_of(error: RefusedError) -> tuple[str, str, str, tuple[int, int] | None]:
    """Its reason, hint, query and place in that."""
    return error._reason, error._hint, error._query, error._at if error._query else None


def did_you_mean(word: str, known: Iterable[str], *, cutoff: float = 0.6) -> str:
    """A sentence that names the known word nearest to a misspelt one, if any is near."""
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return f"Did you mean `{spellings[nearest[0]]}`?" if nearest else ""


def _underline(query: str, start: int, end: int) -> str:
    first = max(query.rfind("\n", 0, start) + 1, start - 60)
    line = query[first : start + 100].split("\n")[0].rstrip().replace("\t", " ")
    carets = "^" * max(1, min(end, first + len(line)) - start)
    return f"    {line}\n    {' ' * (start - first)}{carets}"
