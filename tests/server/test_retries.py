from concurrent.futures import ThreadPoolExecutor

import duckdb
from serving import serving

from dpsql.privacy.accounting import Cost

SUM = {"sql": "SELECT DATE '2025-01-31', AVG(k) FROM t WHERE k <> 777", "epsilon": 0.5}


def test_a_retry_gets_the_paid_answer_also_from_another_server(serve):
    served = serve()
    first = served.send("/v1/query", served.ann, SUM, key="a").json
    with serving(served.policy) as restarted:
        again = restarted.send("/v1/query", served.ann, SUM, key="a").json
    assert (first["replayed"], again) == (False, first | {"replayed": True})
    assert served.ledger.budget().spent.epsilon == 0.5


def test_a_retry_needs_no_budget(serve):
    served, all_of_it = serve(), SUM | {"epsilon": 5}
    statuses = [served.send("/v1/query", served.ann, all_of_it, key=key).status for key in "aab"]
    assert statuses == [200, 200, 402]


def test_a_key_is_for_one_request_of_one_analyst(serve):
    served = serve()
    served.send("/v1/query", served.ann, SUM, key="a")
    for other in (SUM | {"epsilon": 0.4}, SUM | {"sql": "SELECT COUNT(*) FROM t"}):
        assert served.send("/v1/query", served.ann, other, key="a").status == 422
    assert not served.send("/v1/query", served.add("bob", 1), SUM, key="a").json["replayed"]
    assert served.ledger.budget().spent.epsilon == 1


def test_a_request_that_was_not_charged_leaves_its_key_unused(serve):
    served = serve()
    assert served.send("/v1/query", served.ann, SUM | {"epsilon": 6}, key="a").status == 402
    assert served.send("/v1/query", served.ann, SUM, key="a").status == 200


def test_retries_wait_for_the_query_that_still_runs(serve, hold):
    held = hold(served := serve())
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(served.send, "/v1/query", served.ann, SUM, key="a") for _ in range(4)]
        assert held.arrived.acquire(timeout=60)
        served.send("/v1/budget", served.ann)
        held.go.set()
    answers = [each.result().json for each in sent]
    assert sorted(answer.pop("replayed") for answer in answers) == [False, True, True, True]
    assert answers == answers[:1] * 4
    assert len(served.ledger.entries()) == 1


def test_two_servers_on_one_ledger_charge_a_key_once(serve, monkeypatch):
    """The first has charged between the second's look at the key and its own charge."""
    first = serve()
    with serving(first.policy) as second:
        bind = second.curator._bind

        def overtaken(planned):
            assert first.send("/v1/query", first.ann, SUM, key="a").status == 200
            return bind(planned)

        monkeypatch.setattr(second.curator, "_bind", overtaken)
        assert second.send("/v1/query", first.ann, SUM, key="a").status == 409
        assert second.send("/v1/query", first.ann, SUM, key="a").json["replayed"]
    assert len(first.ledger.entries()) == 1


def test_a_query_that_failed_after_its_charge_is_not_run_again(serve, monkeypatch):
    served, runs = serve(), []

    def failing(*_):
        runs.append(1)
        raise duckdb.OutOfMemoryException

    monkeypatch.setattr(served.curator._engine, "_measure", failing)
    failed, again = (served.send("/v1/query", served.ann, SUM, key="a") for _ in range(2))
    assert (failed.status, again.status, runs) == (422, 409, [1])
    assert "stays charged" in failed.json["error"]["message"]
    assert Cost(**again.json["error"]["cost"]) == served.ledger.budget().spent == Cost(0.5)
