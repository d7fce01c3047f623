"""Stands where a server or its proxy would, and replies as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

COST = {"epsilon": 1.0, "delta": 0.0}
SCHEMA = 200, {"tables": [], "query": COST, "accounting": "basic"}
ANSWER = (
    200,
    {
        "columns": [{"name": "n", "type": "BIGINT"}],
        "rows": [[7]],
        "intervals": [[None]],
        "cost": COST,
        "notes": [],
        "is_plan": False,
    },
)


def error(status, type_, message, *retry_after):
    return status, {"error": {"type": type_, "message": message}}, *retry_after


@contextmanager
def mock_server(**routes):
    """Each route is a function from a request to a status, a body and perhaps a Retry-After."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
            route, key = self.path.removeprefix("/v1/"), self.headers["Idempotency-Key"]
            requests.append(
                asked := SimpleNamespace(route=route, key=key, body=json.loads(sent or "0"))
            )
            status, body, *wait = ({"schema": lambda _: SCHEMA} | routes)[route](asked)
            self.send_response_only(status)
            for each in wait:
                self.send_header("Retry-After", each)
            with suppress(ConnectionError):  # the client may have gone
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", requests=requests)
        finally:
            server.shutdown()
