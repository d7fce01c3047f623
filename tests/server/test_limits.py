import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from dpsql.ledger import Account, account
from dpsql.server import desk, gate, limits, listening
from dpsql.server.replies import Rejected
from dpsql.session.wire import MAX_BODY_BYTES

QUICK = {"sql": "SELECT COUNT(*) FROM t", "epsilon": 0.1}
HELD = {"sql": "SELECT COUNT(*) FROM t WHERE k <> 777", "epsilon": 0.1}


def begin(connection, token, **headers):
    connection.putrequest("POST", "/v1/query")
    headers |= {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    for name, value in headers.items():
        connection.putheader(name.replace("_", "-"), value)
    connection.endheaders()


def test_a_large_body_is_refused_before_it_comes(serve):
    served = serve()
    with served.connection() as connection:
        begin(connection, served.ann, Content_Length=MAX_BODY_BYTES + 1)
        assert connection.getresponse().status == 413
    with served.connection() as connection:  # in chunks, the last of which never comes
        begin(connection, served.ann, Transfer_Encoding="chunked")
        connection.send(b"%x\r\n%s\r\n" % (MAX_BODY_BYTES + 1, b" " * (MAX_BODY_BYTES + 1)))
        assert connection.getresponse().status == 413
    largest = json.dumps(QUICK).ljust(MAX_BODY_BYTES).encode()
    assert served.send("/v1/query", served.ann, largest).status == 200


def test_a_body_that_never_comes_is_given_up(serve, monkeypatch):
    monkeypatch.setattr(gate, "BODY_SECONDS", 0.05)
    served = serve()
    with served.connection() as connection:
        begin(connection, served.ann, Content_Length=10)
        assert connection.getresponse().status == 408


def test_a_connection_with_no_whole_request_is_dropped_and_a_slow_query_is_not(
    serve, hold, monkeypatch
):
    monkeypatch.setattr(listening, "IDLE_SECONDS", 1)
    held = hold(served := serve())
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(served.send, "/v1/query", served.ann, HELD)
        assert held.arrived.acquire(timeout=60)
        for start in (b"", b"GET /hea"):
            with socket.create_connection(("127.0.0.1", int(served.url.split(":")[2])), 60) as idle:
                idle.sendall(start)
                assert idle.recv(1) == b""
        held.go.set()
    assert sent.result().status == 200


def test_replies_that_are_not_read_count_as_open_requests(serve):
    served = serve("[server]\nqueries_per_analyst = 1")
    large = json.dumps({"sql": "SELECT lpad('', 999, 'x') FROM p a, p b WHERE b.i < 20"}).encode()
    with ExitStack() as opened:
        for _ in range(4):
            connection = opened.enter_context(served.connection())
            begin(connection, served.ann, Content_Length=len(large))
            connection.send(large)
            assert (reply := opened.enter_context(connection.getresponse())).status == 200
        assert served.send("/v1/budget", served.ann).status == 429
        assert len(json.load(reply)["rows"]) == 20_000
        assert served.send("/v1/budget", served.ann).status == 200


def test_the_least_epsilon_holds_for_paid_queries(serve):
    served = serve("[server]\nmin_epsilon = 0.1")
    small = served.send("/v1/query", served.ann, QUICK | {"epsilon": 0.09})
    assert (small.status, served.ledger.entries()) == (400, [])
    assert served.send("/v1/query", served.ann, QUICK).status == 200
    assert served.send("/v1/query", served.ann, {"sql": "SELECT 1", "epsilon": 0.01}).status == 200


@pytest.mark.parametrize(
    "sql", [f"{QUICK['sql']} -- {'x' * 2000}", f"SELECT * FROM ({QUICK['sql']}), p"], ids=["q", "a"]
)
def test_an_analyst_cannot_fill_the_ledger(serve, monkeypatch, sql):
    monkeypatch.setattr(account, "MAX_BYTES", 2000)
    served, tiny = serve(), {"sql": sql, "epsilon": 1e-6}
    tokens = (served.ann, served.ann, served.add("bob", 1))
    assert [served.send("/v1/query", token, tiny).status for token in tokens] == [200, 402, 200]


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(limits, "time", clock := SimpleNamespace(now=0.0))
    clock.monotonic = lambda: clock.now
    return clock


def test_each_analyst_has_a_rate_that_no_stranger_uses_up(serve, clock):
    served = serve("[server]\nrequests_per_second = 3")
    assert [served.send("/v1/budget", f"guess{n}").status for n in range(5)] == [401] * 5
    bob = served.add("bob", 1)
    replies = [served.send("/v1/query", served.ann, QUICK) for _ in range(4)]
    assert [reply.status for reply in replies] == [200] * 3 + [429]
    assert replies[3].headers["Retry-After"] == "1"
    assert len(served.ledger.entries()) == 3
    assert served.send("/v1/budget", bob).status == 200


def test_a_rate_fills_again_but_is_not_saved_up(clock):
    rates = limits.Rates(4)
    for wait, allowed in ((0, 4), (0.5, 2), (1000, 4)):
        clock.now += wait
        for _ in range(allowed):
            rates.take("ann")
        with pytest.raises(Rejected):
            rates.take("ann")


def test_slow_queries_hold_up_nobody_until_the_places_are_taken(serve, hold):
    held = hold(served := serve("[server]\nqueries_per_analyst = 2\nqueries = 3"))
    bob, eve = served.add("bob", 1), served.add("eve", 1)
    with ThreadPoolExecutor(3) as pool:

        def slow(token):
            sent = pool.submit(served.send, "/v1/query", token, HELD)
            assert held.arrived.acquire(timeout=60)
            return sent

        sent = [slow(served.ann), slow(served.ann)]
        assert served.send("/v1/query", served.ann, QUICK).status == 429
        assert served.send("/v1/query", bob, QUICK).status == 200
        sent.append(slow(bob))
        assert served.send("/v1/query", eve, QUICK).status == 429
        assert served.send("/v1/budget", served.ann).status == 200
        held.go.set()
    assert [each.result().status for each in sent] == [200] * 3
    assert served.send("/v1/query", eve, QUICK).status == 200
    assert len(served.ledger.entries()) == 5


def test_a_query_whose_client_has_gone_keeps_its_place_and_its_answer(serve, hold):
    held = hold(served := serve("[server]\nqueries_per_analyst = 1"))
    with served.connection() as connection:
        body = json.dumps(HELD).encode()
        begin(connection, served.ann, Content_Length=len(body), Idempotency_Key="a")
        connection.send(body)
        assert held.arrived.acquire(timeout=60)
    assert served.send("/v1/query", served.ann, QUICK).status == 429
    held.go.set()
    assert served.send("/v1/query", served.ann, HELD, key="a").json["replayed"]


def test_a_query_that_is_slow_to_bind_holds_up_no_other(serve):
    served = serve()
    with served.curator._sandbox._on_twins():
        assert served.send("/v1/query", served.ann, QUICK).status == 200


def test_stopping_ends_a_query_that_would_not_end(serve, monkeypatch):
    monkeypatch.setattr(listening, "GRACE_SECONDS", 0)
    served, begun = serve("[engine]\ntime_limit = inf"), threading.Event()
    release = served.curator._sandbox.release
    monkeypatch.setattr(served.curator._sandbox, "release", lambda *a: begun.set() or release(*a))
    served.server.config.timeout_graceful_shutdown = 60
    sql = "SELECT SUM(n*a.i + b.i*c.i*d.i) FROM (SELECT COUNT(*) n FROM t), p a, p b, p c, p d"
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(served.send, "/v1/query", served.ann, {"sql": sql})
        assert begun.wait(60)
        served.server.should_exit = True
    assert sent.result().json["error"] == {
        "type": "unavailable",
        "message": "The server is stopping. The query stays charged.",
    }


@pytest.mark.parametrize(("taken", "waited"), [(0.125, 0.375), (0.5, 0.5), (1.25, 0.25)])
def test_a_time_is_rounded_up_to_the_step(monkeypatch, taken, waited):
    times, waits = iter([100, 100 + taken]), []
    monkeypatch.setattr(desk, "time", SimpleNamespace(monotonic=lambda: next(times)))
    pace = desk.Pace(0.5, SimpleNamespace(wait=waits.append))
    pace.end()
    pace.end()
    assert waits == [waited]


def test_all_that_shows_how_far_a_query_is_waits_for_the_step(serve, monkeypatch):
    served, seen = serve("[server]\ntime_step = 0.01"), []
    for owner, name in ((desk.Pace, "wait"), (Account, "add_delta"), (Account, "keep")):

        def spy(*arguments, name=name, method=getattr(owner, name)):  # noqa: B008
            seen.append(name)
            return method(*arguments)

        monkeypatch.setattr(owner, name, spy)
    gaussian = f"SELECT {', '.join(f'count_if(id > {n})' for n in range(40))} FROM t"
    assert served.send("/v1/query", served.ann, {"sql": gaussian}).json["cost"]["delta"]
    assert seen == ["wait", "add_delta", "wait", "keep"]
    seen.clear()

    monkeypatch.setattr(served.curator._engine, "_measure", lambda *_: 1 / 0)
    assert served.send("/v1/query", served.ann, QUICK).status == 500
    assert seen == ["wait"]


def test_no_answer_comes_before_the_step(serve):
    served, start = serve("[server]\ntime_step = 0.5"), time.monotonic()
    assert served.send("/v1/query", served.ann, QUICK).status == 200
    assert time.monotonic() - start >= 0.5
