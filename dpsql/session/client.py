"""Requests to a dpsql server. The token goes to the address given, by no proxy or redirect."""

import http.client
import json
import os
import re
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from dpsql.errors import InterfaceError, OperationalError, RefusedError
from dpsql.session import wire

_Read = TypeVar("_Read")
_CONNECT_SECONDS = 10
_BUSY_SECONDS = 60  # for which a request is sent again while the server is at a limit
_LOST_SECONDS = 10  # and after its connection broke
_PAUSE_SECONDS = 0.25
_SILENT_ON_EARLIER_TRIES = (401, 429, 503)


class NotFound(OperationalError):
    """The server has nothing at that route."""


class Client:
    """Each request has a connection of its own, so threads can share a client."""

    def __init__(self, url: str, token: str | None) -> None:
        self._connection, self._address, self._root = _parsed(url)
        token = os.environ.get("DPSQL_TOKEN", "") if token is None else token
        if not isinstance(token, str) or not re.fullmatch(r"\s*[!-~]{1,200}\s*", token):
            raise InterfaceError(
                "A server needs the token that its owner gave you. Set DPSQL_TOKEN to it, or pass "
                "it to connect as `token`."
            )
        self._headers = {
            "Authorization": f"Bearer {token.strip()}",
            "Content-Type": "application/json",
        }

    def get(self, route: str, read: Callable[[Any], _Read]) -> _Read:
        return self._read(*self._send("GET", route, None, {}), read)

    def post(self, route: str, body: object, read: Callable[[Any], _Read], key: str = "") -> _Read:
        """One that can be charged has a `key`, by which it is safe to send again."""
        if len(data := json.dumps(body, ensure_ascii=False).encode()) > wire.MAX_BODY_BYTES:
            raise RefusedError(wire.TOO_LARGE, hint="Split the query into several.")
        return self._read(*self._send("POST", route, data, {wire.KEY: key} if key else {}), read)

    def _send(
        self, method: str, route: str, data: bytes | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        start, lost = time.monotonic(), None
        while True:
            try:
                with closing(self._connection()) as connection:
                    self._connect(connection, is_retry=lost is not None)
                    path = f"{self._root}/v1/{route}"
                    connection.request(method, path, data, self._headers | headers)
                    reply = connection.getresponse()
                    status, text = reply.status, reply.read()
            except (OSError, http.client.HTTPException):
                lost = lost or time.monotonic()
                if time.monotonic() - lost > _LOST_SECONDS:
                    raise self._lost(may_be_charged=bool(headers)) from None
            else:
                if status != 429 or time.monotonic() - start > _BUSY_SECONDS:
                    if lost and headers and status in _SILENT_ON_EARLIER_TRIES:
                        raise self._lost(may_be_charged=True)
                    return status, text
            time.sleep(_PAUSE_SECONDS)

    def _connect(self, connection: http.client.HTTPConnection, *, is_retry: bool) -> None:
        try:
            connection.connect()
        except OSError as error:
            if is_retry:
                raise
            if isinstance(error, ssl.SSLCertVerificationError):
                cause = (
                    f"its certificate is not trusted ({error.verify_message.rstrip('.')}). If the "
                    "owner has an authority of their own, set SSL_CERT_FILE to its certificate"
                )
            elif isinstance(error, ssl.SSLError):
                cause = "it does not speak TLS. Check whether its address starts with http://"
            else:
                cause = f"{error.strerror or error}. Check the address, and that the server runs"
            raise OperationalError(f"Cannot reach {self._address}: {cause}.") from None
        connection.sock.settimeout(None)  # a query may take as long as the policy lets it
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def _lost(self, *, may_be_charged: bool) -> OperationalError:
        more = (
            "The query may have been charged: history then lists it, with any answer."
            if may_be_charged
            else "If it has a certificate, its address starts with https://."
        )
        return OperationalError(f"The connection to {self._address} was lost. {more}")

    def _read(self, status: int, text: bytes, read: Callable[[Any], _Read]) -> _Read:
        try:
            if status == 200:
                return read(json.loads(text))
            error = wire.error_from(json.loads(text)["error"])
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise OperationalError(
                f"{self._address} does not answer as a dpsql server does (HTTP status {status}). "
                "Check the address. If a proxy gave up on a query, history may list it as charged."
            ) from None
        raise NotFound(str(error)) if status == 404 else error


def _parsed(url: str) -> tuple[Callable[[], http.client.HTTPConnection], str, str]:
    """A way to connect, the address to show, and the path. A wrong URL may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        root = quote(parts.path.rstrip("/"), safe="/%")
        if not re.fullmatch(r"[!-~]+", host) or "@" in parts.netloc or re.search("[?#]", url):
            raise ValueError
    except ValueError:
        raise InterfaceError(
            "A server's address is http://HOST:PORT or https://HOST:PORT, with no user, token, ? "
            "or # in it."
        ) from None
    connect: Callable[..., http.client.HTTPConnection] = http.client.HTTPConnection
    if is_secure := parts.scheme == "https":
        connect = partial(http.client.HTTPSConnection, context=ssl.create_default_context())
    port = (443 if is_secure else 80) if port is None else port
    address = f"{parts.scheme}://{parts.netloc}{root}"
    return partial(connect, host, port, timeout=_CONNECT_SECONDS), address, root
