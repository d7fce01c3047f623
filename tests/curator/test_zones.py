"""A paid answer with a TIMESTAMPTZ is not lost for want of its time zone."""

import os
import subprocess
import sys

import pytest

SQL = "SELECT TIMESTAMPTZ '2025-01-31 12:00:00+00' AS moment, COUNT(*) FROM poll"


@pytest.mark.parametrize(
    ("zone", "told", "charge"),
    [("Europe/Oslo", "2025-01-31 13:00:00+01:00", 1), ("PST", "Nothing was charged", 0)],
)
def test_on_a_system_that_has_no_zones(club, zone, told, charge):
    before = len(club.curator.ledger.entries())
    command = [sys.executable, "-m", "dpsql", "-p", club.policy, "--format", "csv", "-c", SQL]
    environment = os.environ | {"TZ": zone, "PYTHONTZPATH": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert told in done.stdout + done.stderr
    assert len(club.curator.ledger.entries()) - before == charge
