"""A policy with its ledger and tokens, made as an owner would make them."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.server.records import Amount, Budgets, RunError
from benchmarks.speed import events

DPSQL = (sys.executable, "-m", "dpsql")
COMPILING = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # so that it starts as installed
ROWS, _GROUPS, _ROWS_EACH = 1000, 10, 5
_LEDGER = "events.ledger"
# It has no [server] section, so the limits are the defaults.
_POLICY = """\
[budget]
epsilon = {epsilon!r}
delta = {delta!r}
ledger = "{ledger}"

[tables.events]
source = {source}
unit = "person"
max_rows = 10
{columns}
"""
_NO_WAITING = "\n[server]\ntrust_analysts_with_timing = true\n"


@dataclass(frozen=True)
class Site:
    policy: Path
    budgets: Budgets
    tokens: Mapping[str, str]

    @property
    def ledger(self) -> Path:
        return self.policy.with_name(_LEDGER)

    def copy(self, name: str) -> "Site":
        """The same tokens, with a ledger of its own."""
        folder = shutil.copytree(self.policy.parent, self.policy.parent.with_name(name))
        return replace(self, policy=folder / self.policy.name)


def make(work: Path, name: str, budgets: Budgets, *, waits: bool = True) -> Site:
    file = events.generate(work, ROWS, groups=_GROUPS, each=_ROWS_EACH)
    policy = work / name / "dpsql.toml"
    policy.parent.mkdir()
    text = _POLICY.format(
        epsilon=float(budgets.total.epsilon),
        delta=float(budgets.total.delta),
        ledger=_LEDGER,
        source=json.dumps(str(file), ensure_ascii=False),
        columns=events.declared(_GROUPS),
    )
    policy.write_text(text if waits else text + _NO_WAITING, encoding="utf-8")
    return Site(policy, budgets, tokens(policy, budgets.analysts))


def tokens(policy: Path, analysts: Mapping[str, Amount]) -> dict[str, str]:
    with ThreadPoolExecutor() as pool:
        made = pool.map(partial(_token, policy), analysts, analysts.values())
        return dict(zip(analysts, made, strict=True))


def _token(policy: Path, name: str, budget: Amount) -> str:
    amounts = ("--epsilon", repr(float(budget.epsilon)), "--delta", repr(float(budget.delta)))
    command = [*DPSQL, "token", "add", name, "-p", str(policy), *amounts]
    done = subprocess.run(command, capture_output=True, text=True, env=COMPILING)
    if done.returncode:
        raise RunError(f"`dpsql token add` failed: {done.stderr.strip()}")
    return done.stdout.strip()
