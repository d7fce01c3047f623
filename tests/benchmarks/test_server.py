"""Each check of the server's benchmark can fail. The runs are made up, and no server starts."""

import random
from dataclasses import replace
from fractions import Fraction

import pytest

from benchmarks.server import books, checks, tables, workload
from benchmarks.server.__main__ import SIZES
from benchmarks.server.records import (
    LOST,
    Amount,
    Books,
    Budgets,
    Charge,
    Outcome,
    Query,
    Run,
    Waited,
)
from benchmarks.speed.timing import Ratio
from dpsql.answer import listing
from dpsql.ledger import Account, Analysts, Claim, Ledger, encoding
from dpsql.privacy.accounting import Cost
from dpsql.server.job import MOST_QUERIES

TENTH, WITH_DELTA, FREE = Amount.of(0.1), Amount.of(0.1, 1e-7), Amount()
BUDGETS = Budgets(Amount.of(0.4, 1e-7), {"ada": Amount.of(0.3, 1e-7), "ben": Amount.of(1)})


def outcome(analyst, key, *statuses, price=TENTH):
    cost = price if statuses[-1] in (200, 409) else FREE
    rows = [[7]] if statuses[-1] == 200 else None
    return Outcome(Query(analyst, key, "SELECT", price), statuses, cost, rows)


OUTCOMES = {
    "a": outcome("ada", "a", 429, 200, price=WITH_DELTA),
    "b": outcome("ada", "b", 200),
    "c": outcome("ada", "c", LOST, 409),
    "d": outcome("ada", "d", 402),
    "e": outcome("ben", "e", 200),
    "f": outcome("ben", "f", 402),
}
REPEAT = replace(OUTCOMES["b"], replayed=True)


def books_of(outcomes):
    charges = [
        Charge(each.query.analyst, each.query.key, each.cost, each.status == 200)
        for each in outcomes
        if each.status in (200, 409)
    ]
    summed, names = Books(charges, FREE, {}), {each.analyst for each in charges}
    return Books(charges, summed.charged(), {name: summed.charged(name) for name in names})


BOOKS = books_of(OUTCOMES.values())


def run(*changed, without="", ledger=None, **fields):
    """A run that passes, but for the changes. Unless given, its ledger agrees with its replies."""
    by_key = OUTCOMES | {each.query.key: each for each in changed}
    outcomes = [each for key, each in by_key.items() if key not in set(without)]
    ledger = ledger or books_of(outcomes)
    return replace(Run(BUDGETS, 2, 1, 1.0, outcomes, ledger, [REPEAT], ledger), **fields)


def entries(*charges):
    return replace(BOOKS, charges=list(charges))


def lowered(total=BUDGETS.total, **analysts):
    return Budgets(total, BUDGETS.analysts | analysts)


A, B, C, E = BOOKS.charges
SPECK = Amount(Fraction(1, 10**30))  # which no float would notice
BROKEN = {
    "Status 500 ended g": run(outcome("ben", "g", 500)),
    "Status 503 ended b": run(repeats=[outcome("ada", "b", 503)]),
    "Status 400 ended g": run(outcome("ben", "g", 400)),
    "lost with no kill": run(kills=0),
    "the kills explain at most 0": run(kills=0),
    "the kills explain at most 1": run(outcome("ben", "e", LOST, 409), clients=1),
    "an earlier charge was found for c": run(outcome("ada", "c", 409)),
    "an earlier charge was found for b": run(REPEAT),
    "For all analysts, the ledger's entries": run(ledger=entries(A, B, C)),
    "For ada, the ledger's entries": run(ledger=entries(A, replace(B, analyst="ben"), C, E)),
    "entries come to ε = 0.4, δ = 0.0,": run(ledger=entries(replace(A, cost=TENTH), B, C, E)),
    "For all analysts, the ledger's running": run(ledger=replace(BOOKS, spent=BOOKS.spent + SPECK)),
    "For ben, the ledger's running": run(ledger=replace(BOOKS, spent_by={"ben": FREE})),
    "match no reply: 1, first that of b": run(ledger=entries(A, B, B, C, E)),
    "match no reply: 1, first that of d": run(ledger=entries(A, replace(B, key="d"), C, E)),
    "match no entry: 1, first that to c": run(ledger=entries(A, B, replace(C, answered=True), E)),
    "not the one asked for in e": run(replace(OUTCOMES["e"], cost=FREE)),
    "of all analysts is overdrawn: ε = 0.5": run(outcome("ben", "f", 200)),
    "of all analysts is overdrawn: ε = 0.4": run(budgets=lowered(Amount.of(0.4, 9e-8))),
    "of ada is overdrawn": run(budgets=lowered(ada=Amount.of(0.29, 1e-7))),
    "of ben is overdrawn": run(outcome("ben", "e", 200, price=WITH_DELTA)),
    "402 though both budgets can pay": run(without="e"),
    "another reply for b": run(repeats=[replace(REPEAT, rows=[[8]])]),
    "another reply for c": run(repeats=[outcome("ada", "c", 200)]),
    "not marked as replayed": run(repeats=[OUTCOMES["b"]]),
    "changed the ledger": run(books_after_repeats=entries(A, B, C, E, B)),
    "no analyst's own budget ran out": run(without="d"),
    "the total did not run out": run(without="f"),
    "no δ was spent": run(outcome("ada", "a", 200)),
    "most queries got 402": run(*(outcome("ben", key, 402) for key in "ghi")),
    "no key was sent again": run(repeats=[]),
    "no client noticed a kill": run(outcome("ada", "c", 200)),
}


def test_a_sound_run_passes_with_budgets_spent_to_the_last():
    assert checks.failures(run()) == []
    assert checks.failures(run(outcome("ada", "c", 200), kills=0)) == []


@pytest.mark.parametrize("said", BROKEN)
def test_a_broken_run_fails(said):
    assert said in "\n".join(checks.failures(BROKEN[said]))


def test_latency_may_be_half_as_much_again():
    assert not checks.slowness(1.5)
    assert "1.51 times" in checks.slowness(1.51)[0]


SERVED = [Ratio("q1", "in process", 0.9, 0.1), Ratio("q2", "in process", 0.9, 1.0)]
WAITED = Waited(0.1, 1, paid=4, overruns=1, incidents=0, errors=[], ratios=SERVED, seconds=2.0)
TOO_SLOW = replace(WAITED, ratios=SERVED[:1])


def test_waiting_is_judged_by_its_geometric_mean():
    assert list(checks.waiting(WAITED, judges_time=True)) == []
    assert list(checks.waiting(TOO_SLOW, judges_time=False)) == []
    crowd = replace(WAITED, analysts=8, ratios=[])
    assert tables.waiting([WAITED, crowd]).splitlines()[-2].endswith("| 900.0 ms | 2.85 | 9.0 |")


@pytest.mark.parametrize(
    ("said", "waited"),
    [
        ("9.00 times as long", TOO_SLOW),
        ("no query was charged", replace(WAITED, paid=0)),
        ("incidents were recorded: 2", replace(WAITED, incidents=2)),
        ("The first: Refused", replace(WAITED, errors=["Refused"])),
    ],
)
def test_broken_waiting_fails(said, waited):
    (failure,) = checks.waiting(waited, judges_time=True)
    assert said in failure


def test_overruns_and_incidents_are_read_for_some_analysts(tmp_path):
    ledger = Ledger(tmp_path / "ledger", Cost(1.0))
    for name in ("ada", "ben"):
        Analysts(ledger).add(name, Cost(0.5))
    ada, ben = (Account(ledger, each, None) for each in Analysts(ledger).all())
    _, late = (ada.charge(Cost(0.1), "SELECT", []) for _ in range(2))
    ada.record_overrun(late)
    ada.record_overrun(late)
    ben.record_incident(ben.charge(Cost(0.1), "SELECT", []), "failed")
    assert books.incidents(tmp_path / "ledger", ["ada"]) == (2, 2, 0)
    assert books.incidents(tmp_path / "ledger", ["ada", "ben"]) == (3, 2, 1)


def test_the_table_shows_what_was_cut_off():
    lines = tables.load({"killed": run()}).splitlines()
    assert "| charged, then cut off by a kill (409) | 1 |" in lines
    assert "| cost in the 409s | 0.1; 0 |" in lines
    assert "| the ledger | 0.4; 0.0000001 |" in lines


def test_a_real_ledger_is_read(tmp_path):
    ledger = Ledger(tmp_path / "ledger", Cost(1.0, 1e-6))
    for name in ("ada", "ben"):
        Analysts(ledger).add(name, Cost(0.5, 1e-7))
    account = Account(ledger, Analysts(ledger).all()[0], Claim("a", "digest"))
    answer = encoding.write_answer(listing(["n"], [(7,)]))
    account.keep_text(account.charge(Cost(0.1, 1e-7), "SELECT", []), answer)
    ledger.charge(Cost(0.1), "SELECT", [])
    assert books.read(tmp_path / "ledger") == Books(
        [A, Charge(None, None, TENTH, False)], WITH_DELTA + TENTH, {"ada": WITH_DELTA, "ben": FREE}
    )


@pytest.mark.parametrize(("name", "orders"), [("full", 5), ("quick", 10), ("tiny", 30)])
def test_the_budgets_run_out_as_clients_overtake_each_other(name, orders):
    size = SIZES[name]
    queries = workload.queries(size.queries)
    budgets = workload.budgets(queries, size.own_share, size.total_share)
    for stated in (budgets.total, *budgets.analysts.values()):
        assert Amount.of(float(stated.epsilon), float(stated.delta)) == stated
    most = max(each.epsilon for each in budgets.analysts.values())
    assert min(query.price.epsilon for query in queries) >= most / MOST_QUERIES
    for seed in range(orders):
        outcomes = list(served(queries, budgets, size.clients, random.Random(seed)))
        ledger, repeat = books_of(outcomes), replace(outcomes[0], replayed=True)
        made = Run(budgets, size.clients, 0, 1.0, outcomes, ledger, [repeat], ledger)
        assert checks.failures(made) == []


def served(queries, budgets, clients, chance):
    """A correct server, which next charges any of the queries that the clients have taken."""
    left, own, total = list(queries), dict.fromkeys(budgets.analysts, FREE), FREE
    while left:
        query = left.pop(chance.randrange(min(clients, len(left))))
        name, price = query.analyst, query.price
        fits = (own[name] + price).fits(budgets.analysts[name])
        if fits := fits and (total + price).fits(budgets.total):
            own[name], total = own[name] + price, total + price
        yield outcome(name, query.key, 200 if fits else 402, price=price)
