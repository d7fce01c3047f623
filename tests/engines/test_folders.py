import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

from dpsql.engines.folders import private_folder

HOLDER = """
import sys
from dpsql.engines.folders import private_folder
folder, _ = private_folder(sys)
open(folder + "/rows", "w").close()
print(folder, flush=True)
sys.stdin.read()
"""


class Holder:
    pass


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)


def test_a_later_start_removes_the_folder_of_a_dead_process_and_never_of_a_live_one():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], text=True, **pipes) as other:
        theirs = other.stdout.readline().strip()
        ours, remove = private_folder(holder := Holder())
        other.send_signal(signal.SIGSTOP)
        private_folder(holder)
        kept = os.listdir(theirs)
        other.kill()
    assert kept == os.listdir(theirs)
    assert "rows" in kept
    private_folder(holder)
    assert not os.path.exists(theirs)
    assert os.stat(ours).st_mode & 0o777 == 0o700
    remove()
    assert not os.path.exists(ours)


def test_nothing_else_is_removed(tmp_path):
    (tmp_path / "dpsql-project").mkdir()
    (tmp_path / "dpsql-project" / "rows").touch()
    (tmp_path / "dpsql-private-link").symlink_to("dpsql-project")
    private_folder(Holder())
    assert sorted(os.listdir(tmp_path)) == ["dpsql-private-link", "dpsql-project"]
    assert os.listdir(tmp_path / "dpsql-project") == ["rows"]


def test_the_owners_folder_of_a_like_name_is_kept_even_if_it_is_a_copy_of_ours(tmp_path):
    (tmp_path / "dpsql-private-data").mkdir()
    (tmp_path / "dpsql-private-data" / "rows").touch()
    ours, remove = private_folder(holder := Holder())
    shutil.copytree(ours, tmp_path / "dpsql-private-copy")
    remove()
    private_folder(holder)[1]()
    assert sorted(os.listdir(tmp_path)) == ["dpsql-private-copy", "dpsql-private-data"]
    assert os.listdir(tmp_path / "dpsql-private-data") == ["rows"]
