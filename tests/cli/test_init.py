"""`dpsql init`, with its questions answered on a real pseudo-terminal."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pexpect
import pytest

from dpsql.cli.main import main

FILES = {
    "visits.csv": "visit_id,patient_id,day\n1,7,03/04/2025\n2,8,05/04/2025\n",
    "tests.csv": "visit_id,level\n1,5\n1,6\n",
    "wards.csv": "ward,beds\nnorth,12\n",
    "poll.csv": "31,yes\n45,no\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def converse(arguments, *turns):
    """Each turn is what must be asked, and the keys that answer it."""
    child = pexpect.spawn(sys.executable, ["-m", "dpsql", "init", *arguments], timeout=60)
    for asked, keys in turns:
        child.expect_exact(asked)
        child.expect_exact("> ")
        child.send(keys)
    rest = child.read().decode()
    child.close()
    return child.exitstatus, rest


def tables():
    return tomllib.loads(Path("dpsql.toml").read_text("utf-8"))["tables"]


def test_on_a_terminal_all_that_is_unclear_is_asked():
    Path("bills.csv").write_text("patient_id,amount\n7,10\n")
    status, said = converse(
        [*FILES, "bills.csv"],
        ('1. date_format = "%d/%m/%Y"', "\r"),
        ("Write a number from 1 to", "1\r"),
        ("2. there is no header", "2\r"),
        ("Name its 2 columns", "age\r"),
        ("That names 1.", "age, vote\r"),
        ("Likely: visits.patient_id.", "patient\r"),
        ("Did you mean `patient_id`?", "\r"),
        ("Does tests.visit_id refer to visits.visit_id?", "y\r"),
        ("Nothing ties the table wards", "1\r"),
        ("Nothing ties the table poll", "2\r"),
    )
    assert (status, "Wrote dpsql.toml." in said) == (0, True)
    visits, tests, wards, poll, bills = tables().values()
    assert bills["unit"] == "patient_id"
    assert (visits["unit"], visits["columns"]["day"]) == ("patient_id", {"type": "DATE"})
    assert "%d/%m/%Y" in str(visits["csv"])
    assert tests["unit"] == {"via": "visit_id", "references": "visits.visit_id"}
    assert wards["public"] is poll["one_row_per_person"] is True
    assert poll["csv"]["names"] == ["age", "vote"]


def test_proposals_can_be_declined_and_enter_makes_nothing_public():
    status, _ = converse(
        ["visits.csv", "tests.csv", "wards.csv", "--unit", "patient_id"],
        ("3. read the column as text", "3\r"),
        ("Does tests.visit_id", "no\r"),
        ("Nothing ties the table tests", "3\r"),
        ("Which column names the person?", "level\r"),
        ("Nothing ties the table wards", "\r"),
        ("Write a number from 1 to", "4\r"),
    )
    assert status == 0
    assert {name: t["unit"] for name, t in tables().items()} == {
        "visits": "patient_id",
        "tests": "level",
    }
    assert tables()["visits"]["columns"]["day"] == {"type": "VARCHAR"}


@pytest.mark.parametrize("key", ["\x03", "\x04"])
def test_leaving_a_question_writes_nothing(key):
    status, said = converse(["wards.csv"], ("Which column", key))
    assert (status, "Nothing was written." in said) == (130, True)
    assert not Path("dpsql.toml").exists()


@pytest.mark.parametrize("name", ["visits", "poll"])
def test_without_a_terminal_an_ambiguous_file_gives_options_that_work(name, capsys):
    arguments = ["init", f"{name}.csv", "--one-row-per-person", name]
    assert main(arguments) == 1
    offered = re.findall("--csv .*", capsys.readouterr().err)
    assert len(offered) == 2
    assert main([*arguments, *shlex.split(offered[1], comments=True)]) == 0
    assert main(["-c", f"SELECT COUNT(*) FROM {name}"]) == 0


def test_the_summary_flags_what_was_proposed_and_no_file_is_left_out_unasked(capsys):
    Path("users.csv").write_text('user_id,"\x1b[2J email"\n1,a@b.co\n')
    arguments = ["init", "users.csv", "wards.csv", "-p", "my policy.toml"]
    assert main(arguments) == 1
    assert "--leave-out wards" in capsys.readouterr().err
    assert main([*arguments, "--leave-out", "wards"]) == 0
    out, err = capsys.readouterr()
    assert 'unit = "user_id"  # proposed' in out
    assert r'hidden: "\u001B[2J email"' in out
    assert "dpsql check -p 'my policy.toml'" in err


def test_a_query_imports_nothing_of_the_owners_tools():
    command = [sys.executable, "-X", "importtime", "-m", "dpsql", "-c", "SELECT 1"]
    imported = subprocess.run(command, capture_output=True, text=True).stderr
    assert "dpsql.session" in imported
    assert "dpsql.owner" not in imported


def test_a_file_that_a_folder_does_not_give_is_pointed_out(capsys):
    Path("d").mkdir()
    for name in ("a.csv", "b.dat", "README.md"):
        Path("d", name).write_text("user_id,n\n1,2\n")
    assert main(["init", "d"]) == 0
    assert "A folder does not give d/b.dat. Name" in capsys.readouterr().err
