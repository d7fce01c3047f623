"""A client behind a proxy, or at a busy server, asks again with the same key."""

import datetime as dt
from email.utils import format_datetime
from functools import partial
from types import SimpleNamespace

import pytest
from session.mock_server import ANSWER, error, mock_server

import dpsql
from dpsql.session import remote
from dpsql.session.retries import retry_after

STOPPING = error(503, "unavailable", "The server is stopping. Nothing new was charged.")


@pytest.fixture
def ask(monkeypatch):
    """Run a query that gets these replies, the last again and again. No pause takes any time."""
    pauses = []

    def ask(*replies):
        left = list(replies)
        with mock_server(query=lambda _: left.pop(0) if left[1:] else left[0]) as server:
            try:
                told = dpsql.connect(server.url, token="t").cursor().execute("SELECT 7").fetchall()
            except dpsql.OperationalError as failure:
                told = str(failure)
        keys = [request.key for request in server.requests if request.route == "query"]
        return SimpleNamespace(told=told, keys=keys, pauses=pauses[1:])

    never = SimpleNamespace(wait=pauses.append)
    monkeypatch.setattr(remote, "_Sent", partial(remote._Sent, cancelled=never))
    return ask


@pytest.mark.parametrize(
    "reply",
    [
        (502, "<h1>Bad Gateway</h1>"),
        (503, "no healthy upstream"),
        (503, {"message": "Service Unavailable"}),
        error(503, "overloaded", "Try later"),
        error(504, "timeout", "The upstream timed out"),
        (429, "Slow down"),
    ],
)
def test_a_proxys_error_is_retried_with_the_same_key(ask, reply):
    seen = ask(reply, reply, ANSWER)
    assert seen.told == [(7,)]
    assert seen.keys == [seen.keys[0]] * 3
    assert seen.keys[0]


def test_a_proxy_that_keeps_failing_is_named_and_so_is_the_charge(ask):
    seen = ask((504, ""))
    assert "(HTTP status 504). The query may have been charged" in seen.told
    assert 5 < sum(seen.pauses) < 15


def test_the_servers_own_503_is_told_at_once(ask):
    seen = ask(STOPPING)
    assert (seen.told, len(seen.keys)) == (STOPPING[1]["error"]["message"], 1)


@pytest.mark.parametrize("later", [STOPPING, error(429, "busy", "It was not run.", "3600")])
def test_a_later_reply_does_not_hide_that_an_earlier_try_may_have_been_charged(ask, later):
    assert "may have been charged" in ask((502, ""), later).told


@pytest.mark.parametrize("reply", [(503, ""), STOPPING, error(429, "busy", "Busy.")])
def test_retry_after_is_waited_out(ask, reply):
    seen = ask((*reply, "25"), ANSWER)
    assert seen.told == [(7,)]
    assert seen.pauses == [pytest.approx(25.125, abs=0.125)]


@pytest.mark.parametrize(("wait", "tries"), [("3600", 1), ("9" * 400, 1), ("25", 3)])
def test_waiting_is_bounded(ask, wait, tries):
    seen = ask((503, "", wait))
    assert "asks to wait" in seen.told
    assert len(seen.keys) == tries


def test_a_retry_after_of_zero_is_no_endless_loop(ask):
    assert 0 < sum(ask(error(429, "busy", "Busy.", "0")).pauses) < 75


def test_retry_after_can_be_a_date():
    later = format_datetime(dt.datetime.now(dt.UTC) + dt.timedelta(days=1), usegmt=True)
    assert retry_after(later) == pytest.approx(86_400, abs=600)
    assert retry_after("Sun Nov  6 08:49:37 1994") == 0
    assert [retry_after(text) for text in (None, "", "soon", "-5", "nan")] == [None] * 5
