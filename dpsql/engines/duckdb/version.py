"""One version of a table: a view with a name of its own, on rows that do not change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import duckdb
from sqlglot import exp

from dpsql import deadline
from dpsql.engines.versions.fixing import Fixed
from dpsql.engines.versions.store import Entry
from dpsql.sql.data import SOURCES
from dpsql.sql.trees import Expr, copied, find_all
from dpsql.stops import OutOfMemory

READ_ERRORS = (duckdb.Error, OSError, UnicodeError)


@dataclass(eq=False)
class Version:
    view: str  # in the schema of the sources
    token: str
    entry: Entry | None  # where other processes find what is known of it
    fixed: Fixed | None = None  # the owner's files, if it reads those
    holds: object = None  # what must not be freed while it is read
    _answers: dict[str, int] = field(default_factory=dict)

    @property
    def identity(self) -> str:
        """Two versions with the same one have the very same rows."""
        return self.entry.identity if self.entry else self.token

    def recall(self, question: str, answer: Callable[[], int]) -> int:
        if question not in self._answers:
            found = self.entry.recall(question, answer) if self.entry else answer()
            self._answers[question] = found
        return self._answers[question]


def on_views(query: Expr, version_of: Callable[[str], Version]) -> Expr:
    """A copy of the query that reads a version wherever it names a table of the policy."""
    for table in find_all(query := copied(query), exp.Table):
        if table.db == SOURCES:
            if not table.alias:
                table.set("alias", exp.TableAlias(this=exp.to_identifier(table.name, quoted=True)))
            table.set("this", exp.to_identifier(version_of(table.name).view, quoted=True))
    return query


@contextmanager
def withholding() -> Iterator[None]:
    """Suppress a failure to read, whose message could quote a row. The caller raises its own."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise OutOfMemory from None
    except READ_ERRORS:
        pass
    deadline.check()
