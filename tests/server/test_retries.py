from concurrent.futures import ThreadPoolExecutor

from misbehaving import HELD, OUT_OF_MEMORY, asking
from serving import serving

from dpsql.privacy.accounting import Cost
from dpsql.server.job import Job

SUM = {"sql": "SELECT DATE '2025-01-31', AVG(k) FROM t WHERE k <> 7", "epsilon": 0.5}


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


def test_retries_wait_for_the_query_that_still_runs(serve):
    served, held = serve(), asking(HELD)
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(served.send, "/v1/query", served.ann, held, key="a") for _ in range(4)]
        served.held()
        served.send("/v1/budget", served.ann)
        served.go()
    answers = [each.result().json for each in sent]
    assert sorted(answer.pop("replayed") for answer in answers) == [False, True, True, True]
    assert answers == answers[:1] * 4
    assert len(served.ledger.entries()) == 1


def test_two_servers_on_one_ledger_charge_a_key_once(serve, monkeypatch):
    """The first has charged between the second's look at the key and its own charge."""
    first, admit = serve(), Job._admit
    with serving(first.policy) as second:

        def overtaken(*arguments):
            monkeypatch.setattr(Job, "_admit", admit)
            assert first.send("/v1/query", first.ann, SUM, key="a").status == 200

        monkeypatch.setattr(Job, "_admit", overtaken)
        assert second.send("/v1/query", first.ann, SUM, key="a").status == 409
        assert second.send("/v1/query", first.ann, SUM, key="a").json["replayed"]
    assert len(first.ledger.entries()) == 1


def test_a_query_that_failed_after_its_charge_is_not_run_again(serve):
    served, body = serve(), asking(OUT_OF_MEMORY, epsilon=0.5)
    failed, again = (served.send("/v1/query", served.ann, body, key="a") for _ in range(2))
    assert (failed.status, again.status) == (422, 409)
    assert "stays charged" in failed.json["error"]["message"]
    assert Cost(**again.json["error"]["cost"]) == served.ledger.budget().spent == Cost(0.5)
