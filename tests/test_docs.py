"""The examples in the README, docs/ and examples/ run on the demo shop."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import dpsql
from dpsql.analysis.syntax.functions import SCALARS
from dpsql.cli.demo import make_shop
from dpsql.cli.main import main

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


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((.*?)\)", read(page)):
            name, _, anchor = target.partition("#")
            file = page.parent / name if name else page
            assert file.exists(), (page, target)
            headings = re.findall("^#+ (.*)", file.read_text("utf-8"), re.M) if anchor else []
            assert not anchor or anchor in [h.lower().replace(" ", "-") for h in headings]
