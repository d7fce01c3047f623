"""The one way from a statement to the curator, for the shell, a connection and a server alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpsql.analysis.syntax.statements import Explain, Query, Set, classify
from dpsql.answer import Answer
from dpsql.curator.curator import Curator
from dpsql.curator.overseer import UNWATCHED, Overseer
from dpsql.errors import RefusedError
from dpsql.inference.forecast import Preview
from dpsql.ledger import Payer
from dpsql.privacy.accounting import Cost


@dataclass(frozen=True)
class QueryService:
    curator: Curator
    shows_sources: bool  # a plan has the SQL for another engine, which names them

    def execute(
        self,
        statement: Query | Explain,
        parameters: Sequence[object],
        budget: Cost,
        payer: Payer | None = None,
        overseer: Overseer = UNWATCHED,
    ) -> Answer:
        asked = statement.text, parameters, budget
        if isinstance(statement, Explain):
            return self.curator.explain(*asked, translated=self.shows_sources)
        return self.curator.answer(*asked, payer, overseer)

    def preview(self, sql: str, budgets: Sequence[Cost]) -> list[Preview]:
        query = statement_of(sql).text
        return [self.curator.preview(query, budget) for budget in budgets]


def statement_of(sql: str) -> Query | Explain:
    """For where there is no session to keep a setting."""
    if isinstance(found := classify(sql), Set):
        hint = "Send `epsilon` and `delta` with each query."
        raise RefusedError("no setting is kept here", hint=hint)
    return found
