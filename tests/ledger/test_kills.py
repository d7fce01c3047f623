"""A process can die at any point: no answer is seen without its charge, and the ledger opens."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import pytest
from ledger.kills import COST, EARLIER, TOTAL

from dpsql.ledger import Ledger
from dpsql.privacy.accounting import Accounting, Cost


def aftermath(run):
    """What a run left, once its ledger has been opened again."""
    folder, accounting = Path(run["folder"]), Accounting(run["accounting"])
    path, used = folder / "ledger", run["state"] == "used"
    before = (folder.parent / accounting.value / "used").read_bytes() if used else None
    left = {"created": path.exists(), "journal": (folder / "ledger-journal").exists()}
    left["torn"] = used and left["journal"] and path.read_bytes() != before
    ledger = Ledger(path, TOTAL, accounting)
    entries = ledger.entries()
    assert [entry.cost for entry in entries[:used]] == [EARLIER] * used
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        _, count, first, delta, *_ = db.execute("SELECT * FROM spent").fetchone()
    epsilons = [Fraction(str(entry.cost.epsilon)) for entry in entries]
    assert count == len(entries) <= used + 1
    assert Fraction(first) == sum(
        e if accounting is Accounting.BASIC else e**2 / 2 for e in epsilons
    )
    assert Fraction(delta) == sum(Fraction(str(entry.cost.delta)) for entry in entries)
    assert ledger.charge(Cost(0.1), "the next query", []) == count + 1
    return {
        **run,
        **left,
        "read": (folder / "read").exists(),
        "seen": bool((folder / "seen").read_text()),
        "kept": any(entry.answered for entry in entries),
        "cost": entries[used].cost if entries[used:] else Cost(0),
    }


def is_unpaid(run):
    due = COST.delta if run["accounting"] == "basic" else 0
    if (run["seen"] or run["kept"]) and run["cost"].delta < due:
        return True
    return (run["read"] or run["seen"] or run["kept"]) and run["cost"].epsilon != COST.epsilon


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    command = [sys.executable, "-m", "ledger.kills", tmp_path_factory.mktemp("kills")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return [aftermath(run) for run in json.loads(done.stdout)]


@pytest.mark.long
def test_no_kill_leaves_an_answer_or_a_read_without_its_charge(runs):
    """This is one test so that several workers do not each repeat the kills."""
    real = [run for run in runs if run["ledger"] == "Ledger"]
    statuses = Counter(run["status"] for run in real)
    assert statuses == {-signal.SIGKILL: 200, -signal.SIGXFSZ: 8, 0: 4}
    assert [run for run in real if is_unpaid(run)] == []

    planted = {run["ledger"]: run["seen"] and is_unpaid(run) for run in runs if run not in real}
    assert planted == {"ChargesLast": True, "AddsDeltaLast": True}

    for accounting in ("basic", "zcdp"):
        ours = [run for run in real if run["accounting"] == accounting]
        assert any(run["torn"] for run in ours)
        unfinished = {run["step"] for run in ours if run["journal"]}
        assert unfinished >= {"charge+", "add_delta+", "keep+"}
        for step, before_and_after in (
            ("create", lambda run: run["created"]),
            ("charge", lambda run: run["cost"].epsilon > 0),
            ("measure", lambda run: run["read"]),
            ("add_delta", lambda run: run["cost"].delta > 0),
            ("keep", lambda run: run["kept"]),
            ("show", lambda run: run["seen"]),
        ):
            found = {before_and_after(run) for run in ours if run["step"] == step}
            assert found == {False, True}, (accounting, step)
