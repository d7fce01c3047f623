"""The examples in the README, docs/ and examples/ run on the demo shop."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from serving import serving

import dpsql
from dpsql.analysis.syntax.functions import SCALARS
from dpsql.cli.arguments import parse_arguments
from dpsql.cli.demo import make_shop
from dpsql.cli.main import main
from dpsql.policy.load import load
from dpsql.policy.server import Serving

ROOT = Path(__file__).parent.parent


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", read(page), re.DOTALL)[1]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    make_shop(policy := tmp_path_factory.mktemp("shop") / "dpsql.toml")
    return policy.parent


@pytest.fixture(autouse=True)
def shop(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "dpsql-demo"))


def test_the_readme(capsys):
    assert main(["-c", re.search("> (SELECT.*)", block("README.md", "console"))[1]]) == 0
    Path("dpsql.toml").write_text(block("README.md", "toml"))
    exec(block("README.md", "python"))
    assert "'delivered'" in capsys.readouterr().out


def test_the_policy_and_python_pages(capsys):
    Path("dpsql.toml").write_text(block("docs/policy.md", "toml"))
    exec(block("docs/python.md", "python"))
    assert capsys.readouterr().out.endswith("0.5 9.5\n")


def test_frames_on_the_python_page(capsys):
    Path("dpsql.toml").write_text(block("docs/python.md", "toml"))
    exec(re.findall("```python\n(.*?)```", read("docs/python.md"), re.DOTALL)[1])
    assert "click" in capsys.readouterr().out


def test_the_sql_page():
    for examples in re.findall("```sql\n(.*?)```", read("docs/sql.md"), re.DOTALL):
        assert main(["-c", examples]) == 0
    refused = re.findall(r"^\| `(SELECT.*?)` \|", read("docs/sql.md"), re.MULTILINE)
    assert [main(["-c", sql]) for sql in refused] == [3] * 13
    listed = re.findall(
        r"^\| (?:numeric|text|dates|conditional) \| (.*) \|", read("docs/sql.md"), re.M
    )
    assert set(" ".join(listed).replace("`", "").split()) == SCALARS


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_the_examples(script, monkeypatch, capsys):
    monkeypatch.chdir("..")
    runpy.run_path(str(script))
    assert len(capsys.readouterr().out.splitlines()) > 3
    with dpsql.connect("dpsql-demo/dpsql.toml") as con:
        assert con.budget().spent.epsilon > 0


def test_the_server_and_api_pages(capsys):
    *setup, serve = (
        shlex.split(line, comments=True) for line in block("docs/server.md", "sh").splitlines()
    )
    assert parse_arguments(serve[1:]).command == "serve"
    Path("dpsql.toml").write_text(block("docs/policy.md", "toml") + block("docs/server.md", "toml"))
    assert load("dpsql.toml").server == Serving(min_epsilon=0.01)
    assert [main(words[1:]) for words in setup] == [0, 0]
    token = capsys.readouterr().out.split()[-1]
    with serving("dpsql.toml") as served:
        reply = served.send(
            "/v1/query", token, shlex.split(block("docs/api.md", "sh"))[-1].encode()
        )
        routes = served.send("/v1/openapi.json", token).json["paths"]
    shown = json.loads(block("docs/api.md", "json"))
    assert reply.json | {name: shown[name] for name in ("rows", "intervals")} == shown
    assert reply.json["rows"][0][0] == pytest.approx(shown["rows"][0][0], abs=50)  # fails 1e-9
    listed = re.findall(r"^\| `(?:GET|POST) (.*?)`", read("docs/api.md"), re.MULTILINE)
    assert [route.replace("NUMBER", "{number}") for route in listed] == list(routes)


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((.*?)\)", read(page)):
            name, _, anchor = target.partition("#")
            file = page.parent / name if name else page
            assert file.exists(), (page, target)
            headings = re.findall("^#+ (.*)", file.read_text("utf-8"), re.M) if anchor else []
            assert not anchor or anchor in [h.lower().replace(" ", "-") for h in headings]
