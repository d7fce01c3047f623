"""Replies as JSON. Every error has one shape."""

from collections.abc import Callable

from starlette.responses import Response

from dpsql.errors import Error
from dpsql.server.messages import Reply
from dpsql.session import wire

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Rejected(Exception):
    """A request that is turned down before its SQL is looked at."""

    def __init__(self, status: int, type_: str, message: str) -> None:
        super().__init__(message)
        self.status, self.type = status, type_


def reply(body: wire.Json, status: int = 200) -> Response:
    return response(Reply.of(body, status))


def response(given: Reply) -> Response:
    return Response(given.body, given.status, _HEADERS.get(given.status), "application/json")


def failure(error: Error | Rejected) -> Response:
    if isinstance(error, Rejected):
        return reply({"error": {"type": error.type, "message": str(error)}}, error.status)
    status, found = wire.error_to(error)
    return reply({"error": found}, status)


def outcome(work: Callable[[], Response]) -> Response:
    try:
        return work()
    except Error as error:
        return failure(error)
