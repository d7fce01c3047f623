"""Version 1 of the API. The gate has found the analyst before any of these runs."""

import hashlib
import json
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from dpsql.errors import RefusedError
from dpsql.ledger import Analyst, Claim
from dpsql.server import bodies
from dpsql.server.desk import Desk
from dpsql.server.limits import Workers
from dpsql.server.replies import Rejected, failure, outcome, reply
from dpsql.session import wire
from dpsql.session.catalog import Catalog
from dpsql.tagged import untagged

_PAGE, _MAX_NUMBER = 1000, 10**18
_Key = Annotated[
    str | None,
    Header(
        alias=wire.KEY,
        pattern="^[ -~]{1,200}$",
        description="The same request with the same key is charged once, and gets the same answer.",
    ),
]


def routes(desk: Desk, workers: Workers) -> APIRouter:
    failures = {"model": bodies.ErrorReply, "description": "No answer; `type` says why."}
    api = APIRouter(prefix="/v1", responses={"default": failures})

    async def run(request: Request, work: Callable[[], wire.Json]) -> Response:
        return await in_a_place(request, lambda: desk.do(lambda: reply(work())))

    async def in_a_place(
        request: Request, work: Callable[[], Response], key: str | None = None
    ) -> Response:
        return await workers.run(_analyst(request).id, lambda: outcome(work), key)

    @api.post("/query", response_model=bodies.AnswerReply)
    async def query(request: Request, body: bodies.QueryRequest, key: _Key = None) -> Response:
        """Run a query, and charge it to the analyst's budget and the total."""
        pace = desk.pace()

        def ask() -> Response:
            account = desk.account(_analyst(request), Claim(key, _digest(body)) if key else None)
            offer = desk.offer(body.epsilon, body.delta)
            answer, replayed = desk.query(account, body.sql, _parameters(body), offer, pace)
            return reply(wire.answer_to(answer, replayed=replayed))

        def paced() -> Response:
            try:
                return desk.do(ask)
            finally:
                pace.end()

        return await in_a_place(request, paced, key)

    @api.post("/explain", response_model=bodies.AnswerReply)
    async def explain(request: Request, body: bodies.QueryRequest) -> Response:
        """A query's plan, a line to a row. Free."""

        def ask() -> wire.Json:
            offer = desk.offer(body.epsilon, body.delta)
            return wire.answer_to(desk.explain(body.sql, _parameters(body), offer))

        return await run(request, ask)

    @api.post("/preview", response_model=bodies.PreviewReply)
    async def preview(request: Request, body: bodies.PreviewRequest) -> Response:
        """A query's cost and expected margins at each ε. Free."""
        return await run(
            request, lambda: wire.previews_to(desk.preview(body.sql, body.epsilons, body.delta))
        )

    @api.get("/schema", response_model=Catalog)
    def schema() -> Response:
        """The tables and columns, and what a query spends by default."""
        return reply(wire.catalog_to(desk.catalog))

    @api.get("/budget", response_model=bodies.BudgetReply)
    async def budget(request: Request) -> Response:
        """The analyst's own budget."""
        analyst = _analyst(request)
        found = await run_in_threadpool(desk.do, desk.account(analyst).budget)
        return reply(wire.budget_to(found, analyst.name))

    @api.get("/history", response_model=bodies.HistoryReply)
    async def history(
        request: Request,
        limit: Annotated[int, Query(ge=1, le=_PAGE)] = _PAGE,
        before: Annotated[int | None, Query(ge=1, le=_MAX_NUMBER)] = None,
    ) -> Response:
        """The analyst's latest paid queries, or the latest before a number."""
        account = desk.account(_analyst(request))
        return await run(request, lambda: wire.entries_to(*account.entries(limit, before)))

    @api.get("/history/{number}", response_model=bodies.AnswerReply)
    async def answer(
        request: Request, number: Annotated[int, Path(ge=0, le=_MAX_NUMBER)]
    ) -> Response:
        """One of the analyst's paid answers again. Free."""

        def find() -> Response:
            if kept := desk.account(_analyst(request)).answer(number):
                return reply(wire.answer_to(kept))
            return failure(Rejected(404, "request", f"You have no answer numbered {number}."))

        return await in_a_place(request, lambda: desk.do(find))

    return api


def _analyst(request: Request) -> Analyst:
    analyst: Analyst = request.state.analyst
    return analyst


def _digest(body: bodies.QueryRequest) -> str:
    """The ledger keeps it, so it must stay the same in later releases."""
    asked = json.dumps([body.sql, body.parameters, body.epsilon, body.delta])
    return hashlib.sha256(asked.encode()).hexdigest()


def _parameters(body: bodies.QueryRequest) -> list[object]:
    try:
        return list(untagged(body.parameters))
    except ValueError:
        hint = 'Send a number, text, null, or an object such as {"date": "2025-01-31"}.'
        raise RefusedError("a parameter cannot be read", hint=hint) from None
