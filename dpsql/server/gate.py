"""What a request must pass before any route sees it: a token, a rate and a size.

Everything is closed but the paths that are listed as open.
"""

import asyncio
import re
from collections.abc import Collection

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dpsql.errors import Error, UnknownToken
from dpsql.ledger import Analyst, digest_of
from dpsql.server.desk import Desk
from dpsql.server.limits import Rates
from dpsql.server.replies import Rejected, failure
from dpsql.session import wire

BODY_SECONDS = 30

_BEARER = re.compile(r"bearer +([!-~]{1,200})", re.IGNORECASE | re.ASCII)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    def __init__(self, app: ASGIApp, desk: Desk, open_paths: Collection[str]) -> None:
        self._app, self._desk, self._open = app, desk, open_paths
        self._rates = Rates(desk.serving.requests_per_second)
        self._known = {analyst.digest for analyst in desk.analysts.all()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            if scope["path"] not in self._open:
                scope["state"] = {"analyst": await self._analyst(Headers(scope=scope))}
                receive = await _whole_body(Request(scope, receive))
        except (Error, Rejected) as error:
            await failure(error)(scope, receive, with_headers)
        except ClientDisconnect:
            return
        else:
            await self._app(scope, receive, with_headers)

    async def _analyst(self, headers: Headers) -> Analyst:
        """The ledger is asked each time, so a change of tokens takes effect at once."""
        if not (bearer := _BEARER.fullmatch(headers.get("Authorization", ""))):
            raise UnknownToken
        digest, desk = digest_of(bearer[1]), self._desk
        self._rates.take(digest if digest in self._known else "any stranger")
        if analyst := await run_in_threadpool(desk.do, lambda: desk.analysts.holding(digest)):
            self._known.add(digest)
            return analyst
        self._known.discard(digest)
        raise UnknownToken


async def _whole_body(request: Request) -> Receive:
    too_large, body = Rejected(413, "too_large", f"Refused: {wire.TOO_LARGE}."), bytearray()
    if int(request.headers.get("Content-Length", 0)) > wire.MAX_BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > wire.MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise Rejected(408, "request", f"A body must come within {BODY_SECONDS} seconds.") from None

    async def again() -> Message:
        return {"type": "http.request", "body": bytes(body)}

    return again
