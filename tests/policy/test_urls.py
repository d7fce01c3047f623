"""No mistake with a server's URL shows its password. None of these reaches a server."""

import sys
from pathlib import Path

import pytest
from support import told

import dpsql
from dpsql.cli.main import main
from dpsql.policy.load import load

URL = "postgresql://me:hunter2@shop.invalid/db"
REST = '\n[budget]\nepsilon = 1\n[tables.t]\nunit = "id"\nsource = "t"\n'


@pytest.fixture(autouse=True)
def no_connections(monkeypatch):
    monkeypatch.setattr("psycopg.connect", lambda **_: pytest.fail("A server was asked."))


@pytest.fixture
def policy(tmp_path):
    def policy(text):
        (path := tmp_path / "dpsql.toml").write_text(text, errors="surrogateescape")
        return path

    return policy


def error_of(path):
    with pytest.raises(dpsql.PolicyError) as caught:
        dpsql.connect(path)
    assert "hunter2" not in told(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("url", [URL, "postgres://", "spark:local", "sc://host/;token=hunter2"])
def test_a_policy_keeps_its_url_out_of_its_repr(policy, url):
    loaded = load(policy(f'engine.url = "{url}"{REST}'))
    assert (loaded.url, loaded.database) == (url, None)
    assert url not in repr(loaded)


@pytest.mark.parametrize(
    "rest",
    [
        "//me:a@hunter2@host/db",
        "//me:1/hunter2@host/db",
        "//me:hunter2%zz@host/db",
        "//me:hunter2%00@host/db",
        "//me:hunter2%ff@host/db",
        "//me:hunter2@[::1/db",
        "//host?password=a@hunter2",
        "//host/db?password=a&hunter2",
        "//host/db?password=a&hunter2=b",
        "//host/db?password=a=hunter2",
        "me:hunter2@host",
    ],
)
def test_a_malformed_url(policy, rest):
    assert "is not a valid URL" in error_of(policy(f'engine.url = "postgresql:{rest}"{REST}'))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'engine = "{URL}"{REST}', "is not a table of keys"),
        (f'engine.url = ["{URL}"]{REST}', "Write text in quotes"),
        (f'engine.url = "host=db password=hunter2"{REST}', "names no engine"),
        (f'engine.uri = "{URL}"{REST}', "Did you mean `url`"),
        (f"engine.url = {URL}{REST}", "not valid TOML"),
        (f'engine.url = "{URL}" # \udcff{REST}', "not UTF-8"),
        (REST.replace('"t"', f'"{URL}"'), "not a server"),
    ],
)
def test_a_url_in_a_faulty_policy(policy, text, message):
    assert message in error_of(policy(text))


@pytest.mark.parametrize("path", [URL, Path(URL)])
def test_a_url_in_place_of_the_policy(path):
    assert "under [engine]" in error_of(path)


@pytest.mark.parametrize(
    "words", [["init", "t.csv", "--unit", URL], [URL], ["-p", URL], ["check", f"--url={URL}"]]
)
def test_a_url_on_the_command_line(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    said = capsys.readouterr().err
    assert "under [engine]" in said
    assert "hunter2" not in said


def test_a_missing_extra_is_named_and_the_ledger_can_still_be_read(policy, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    path = policy(f'engine.url = "{URL}"{REST}')
    assert "`postgres` extra" in error_of(path)
    assert [main([name, "-p", str(path)]) for name in ("budget", "history", "check")] == [0, 0, 1]
