"""Requests to a dpsql server. The token goes to the address given, by no proxy or redirect."""

import http.client
import json
import os
import re
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from dpsql.errors import InterfaceError, OperationalError, RefusedError
from dpsql.session import wire
from dpsql.session.retries import Retries, retry_after

_Read = TypeVar("_Read")
_CONNECT_SECONDS = 10
_SILENT_ON_EARLIER_TRIES = (401, 403, 429, 503)
_MAY_BE_CHARGED = "The query may have been charged: history then lists it, with any answer."


@dataclass(frozen=True)
class _Reply:
    status: int  # 0 if the connection broke
    text: bytes = b""
    wait: float | None = None  # the seconds that it asks the client to wait

    @property
    def is_lost(self) -> bool:
        """Whether no reply of the server's came, so that the request may have run or not."""
        if self.status == 503:
            with suppress(ValueError, TypeError, LookupError, RecursionError):
                return json.loads(self.text)["error"]["type"] not in ("unavailable", "busy")
        return self.status in (0, 502, 503, 504)

    @property
    def is_worth_retrying(self) -> bool:
        return self.is_lost or self.status == 429 or (self.status == 503 and self.wait is not None)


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
        return self._read(self._send("GET", route, None, "", threading.Event()), read)

    def post(
        self,
        route: str,
        body: object,
        read: Callable[[Any], _Read],
        key: str = "",
        cancelled: threading.Event | None = None,
    ) -> _Read:
        """One that can be charged has a `key`, by which it is safe to send again.

        Once it is `cancelled`, it is sent no more.
        """
        if len(data := json.dumps(body, ensure_ascii=False).encode()) > wire.MAX_BODY_BYTES:
            raise RefusedError(wire.TOO_LARGE, hint="Split the query into several.")
        return self._read(
            self._send("POST", route, data, key, cancelled or threading.Event()), read
        )

    def _send(
        self, method: str, route: str, data: bytes | None, key: str, cancelled: threading.Event
    ) -> _Reply:
        retries, lost, pause = Retries(), None, 0.0
        while not cancelled.wait(pause):
            reply = self._send_once(method, route, data, key, is_retry=lost is not None)
            lost = reply if reply.is_lost else lost
            if reply.is_worth_retrying and (
                pause := retries.pause(reply.wait, is_lost=reply.is_lost) or 0.0
            ):
                continue
            if lost and (reply is lost or (key and reply.status in _SILENT_ON_EARLIER_TRIES)):
                raise self._lost(lost, may_be_charged=bool(key))
            return reply
        bill = _MAY_BE_CHARGED if lost else "Nothing was charged."
        raise OperationalError(f"The query was cancelled. {bill}")

    def _send_once(
        self, method: str, route: str, data: bytes | None, key: str, *, is_retry: bool
    ) -> _Reply:
        headers = self._headers | ({wire.KEY: key} if key else {})
        try:
            with closing(self._connection()) as connection:
                self._connect(connection, is_retry=is_retry)
                connection.request(method, f"{self._root}/v1/{route}", data, headers)
                reply = connection.getresponse()
                return _Reply(reply.status, reply.read(), retry_after(reply.headers["Retry-After"]))
        except (OSError, http.client.HTTPException):
            return _Reply(0)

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

    def _lost(self, reply: _Reply, *, may_be_charged: bool) -> OperationalError:
        if reply.status:
            wait = f", and asks to wait {reply.wait:,.0f} s" if reply.wait else ""
            told = (
                f"A proxy at {self._address} has no answer from the server (HTTP status "
                f"{reply.status}){wait}."
            )
            hint = "Try again later, or ask the owner whether the server runs."
        else:
            told = f"The connection to {self._address} was lost."
            hint = "If it has a certificate, its address starts with https://."
        return OperationalError(f"{told} {_MAY_BE_CHARGED if may_be_charged else hint}")

    def _read(self, reply: _Reply, read: Callable[[Any], _Read]) -> _Read:
        status, text = reply.status, reply.text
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
