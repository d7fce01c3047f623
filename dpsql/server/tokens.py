"""Find whose a token is, so that any number of wrong ones cost one look at the ledger at a time."""

import asyncio

from starlette.concurrency import run_in_threadpool

from dpsql.errors import UnknownToken
from dpsql.ledger import Analyst
from dpsql.server.supervisor import Supervisor
from dpsql.server.turns import SERVER


class Tokens:
    """Only the event loop calls it."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._looking = supervisor, asyncio.Lock()
        self._ids: dict[str, int] = {}  # by digest, as at the latest look
        self._next_look: asyncio.Task[None] | None = None  # which has not begun yet

    async def id_of(self, digest: str) -> int:
        """The analyst whose token it was a moment ago. A new token works at once."""
        if digest not in self._ids:
            self._next_look = self._next_look or asyncio.create_task(self._look())
            await asyncio.shield(self._next_look)
        if digest not in self._ids:
            raise UnknownToken
        return self._ids[digest]

    async def analyst(self, digest: str, id_: int) -> Analyst:
        """As the ledger now has them, so that a revoked token stops at once."""
        supervisor = self._supervisor
        if found := await run_in_threadpool(
            supervisor.briefly, id_, lambda: supervisor.analyst(digest)
        ):
            return found
        self._ids.pop(digest, None)
        raise UnknownToken

    async def _look(self) -> None:
        async with self._looking:
            self._next_look, supervisor = None, self._supervisor
            self._ids = await run_in_threadpool(supervisor.briefly, SERVER, supervisor.token_ids)
