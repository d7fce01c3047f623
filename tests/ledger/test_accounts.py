import datetime as dt
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest

import dpsql
from dpsql.answer import listing
from dpsql.errors import UnknownToken
from dpsql.ledger import Account, Analysts, Ledger, analysts, digest_of
from dpsql.privacy.accounting import Accounting, Cost, exact, share_of_delta

TOTAL = Cost(1.0, 1e-5)


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger", TOTAL)


def account(ledger, name, *allowance):
    token = Analysts(ledger).add(name, Cost(*allowance))
    return Account(ledger, Analysts(ledger).holding(digest_of(token)))


def drain(account, epsilon):
    """How many queries it could pay for."""
    paid = 0
    with suppress(dpsql.BudgetError):
        while account.charge(Cost(epsilon), "q", []):
            paid += 1
    return paid


def test_an_allowance_and_the_total_both_hold_exactly(ledger):
    ann, bob = account(ledger, "ann", 0.3), account(ledger, "bob", 0.9)
    assert drain(ann, 0.1) == 3
    assert bob.budget().remaining.epsilon == 0.7
    assert drain(bob, 0.1) == 7
    assert (ann.budget().spent, bob.budget().spent) == (Cost(0.3), Cost(0.7))
    with pytest.raises(dpsql.BudgetError, match="the total that all analysts share"):
        bob.charge(Cost(0.1), "q", [])
    assert ledger.budget().spent == Cost(1.0)


def test_threads_overdraw_neither(ledger):
    accounts = [account(ledger, name, 0.4) for name in "abc"]
    with ThreadPoolExecutor(9) as pool:
        paid = list(pool.map(lambda each: drain(each, 0.05), accounts * 3))
    assert sum(paid) == len(ledger.entries()) == 20
    assert max(sum(paid[n::3]) for n in range(3)) <= 8


def test_under_zcdp_an_allowance_fits_what_a_total_of_its_size_would(tmp_path):
    ledger = Ledger(tmp_path / "ledger", Cost(10.0, 1e-4), Accounting.ZCDP)
    assert drain(account(ledger, "ann", 2.0, 1e-5), 0.1) == 20


def test_under_zcdp_no_token_is_given_without_delta(tmp_path):
    ledger = Ledger(tmp_path / "ledger", TOTAL, Accounting.ZCDP)
    with pytest.raises(dpsql.ProgrammingError, match="Leave out --delta"):
        account(ledger, "ann", 1.0)
    assert Analysts(ledger).all() == []


def test_a_token_without_delta_pays_for_nothing_once_the_policy_turns_to_zcdp(ledger):
    zcdp = Ledger(ledger.file.path, TOTAL, Accounting.ZCDP)
    ann = replace(account(ledger, "ann", 1.0), ledger=zcdp)
    assert (ann.budget().spent, ann.budget().remaining) == (Cost(0), Cost(0))
    with pytest.raises(dpsql.BudgetError, match=r"(?s)has no δ.*`dpsql token revoke ann`"):
        ann.charge(Cost(0.1), "q", [])
    Analysts(zcdp).revoke("ann")
    assert drain(account(zcdp, "ann", 1.0, 1e-5), 0.1) == 5


def test_under_zcdp_a_name_added_with_another_delta_keeps_its_conversion(tmp_path):
    ledger = Ledger(tmp_path / "ledger", Cost(10.0, 1e-3), Accounting.ZCDP)
    account(ledger, "ann", 2.0, 1e-9)  # never charged, so it fixes nothing
    Analysts(ledger).revoke("ann")
    account(ledger, "ann", 2.0, 1e-5).charge(Cost(0.1, 1e-6), "q", [])
    Analysts(ledger).revoke("ann")
    with pytest.raises(dpsql.ProgrammingError, match="δ = 6e-06, which the new budget must"):
        account(ledger, "ann", 2.0, 5e-6)
    ann = account(ledger, "ann", 2.0, 1e-4)
    assert (drain(ann, 0.1), ann.budget().remaining.delta) == (19, 9.4e-5)


def test_a_late_delta_must_fit_the_allowance_and_the_total(ledger):
    ann, bob = account(ledger, "ann", 0.5, 6e-6), account(ledger, "bob", 0.5, 6e-6)
    ids = [each.charge(Cost(0.1), "q", []) for each in (ann, bob)]
    assert not ann.add_delta(ids[0], 7e-6)
    assert ann.add_delta(ids[0], 6e-6)
    assert not bob.add_delta(ids[1], 5e-6)
    assert [each.budget().spent.delta for each in (ann, bob, ledger)] == [6e-6, 0, 6e-6]


def test_the_total_and_the_allowance_are_charged_together_or_not_at_all(ledger, monkeypatch):
    ann = account(ledger, "ann", 1.0)
    monkeypatch.setattr(analysts, "write_spent", lambda *_: 1 / 0)
    with pytest.raises(dpsql.OperationalError):
        ann.charge(Cost(0.1), "q", [])
    assert (ledger.entries(), ledger.budget().spent, ann.entries(9)[0]) == ([], Cost(0), [])


def test_a_token_revoked_while_its_query_is_planned_is_not_charged(ledger):
    ann = account(ledger, "ann", 1.0)
    Analysts(ledger).revoke("ann")
    with pytest.raises(UnknownToken):
        ann.charge(Cost(0.1), "q", [])
    account(ledger, "ann", 1.0)
    with pytest.raises(UnknownToken):
        ann.charge(Cost(0.1), "q", [])
    assert ledger.entries() == []


def test_a_new_token_resets_nothing(ledger):
    account(ledger, "ann", 0.5).charge(Cost(0.4), "q", [])
    with pytest.raises(dpsql.ProgrammingError, match="has a token already"):
        account(ledger, "ANN", 0.5)
    Analysts(ledger).revoke("Ann")
    with pytest.raises(dpsql.ProgrammingError, match=r"has spent ε = 0\.4"):
        account(ledger, "ann", 0.3)
    again = account(ledger, "ann", 0.6)
    assert (again.budget().remaining.epsilon, len(again.entries(9)[0])) == (0.2, 1)


def test_tokens_leave_earlier_entries_as_they_were(ledger):
    ledger.charge(Cost(0.25), "the owner's", [])
    (ann := account(ledger, "ann", 1.0)).charge(Cost(0.5), "ann's", [])
    with closing(sqlite3.connect(ledger.file.path)) as db:
        assert db.execute("SELECT * FROM spent").fetchall() == [("basic", 2, "3/4", "0", None)]
    assert [entry.query for entry in ann.entries(9)[0]] == ["ann's"]
    assert Analysts(ledger).of_entries(1) == {2: analysts.Charge("ann", 0, None)}


@pytest.mark.parametrize("value", [{dt.date(2025, 1, 31): 1}, {"decimal": "x"}, {"decimal": 1}])
def test_a_map_or_a_struct_is_kept_and_is_not_taken_for_damage(ledger, value):
    answer = replace(listing(["a"], [(value,)]), notes=["a note"])
    ledger.keep(id_ := ledger.charge(Cost(0.1), "q", []), answer)
    assert ledger.answer(id_) == answer


def test_shares_of_delta_never_add_up_to_more_than_the_total():
    assert share_of_delta(0.1, TOTAL) == 1e-6
    for parts in range(1, 30):
        whole = parts * exact(share_of_delta(1.0, Cost(float(parts), 1e-5)))
        assert 0.999e-5 < whole <= exact(1e-5)
