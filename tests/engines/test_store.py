import os

import pytest

from dpsql.engines.folders import hold
from dpsql.engines.versions.store import Store


def writing(text):
    return lambda folder: (folder / "rows").write_text(text)


def test_a_maker_that_is_paused_holds_up_no_other_and_then_takes_theirs(tmp_path):
    store, theirs = Store(tmp_path), []

    def overtaken(folder):
        theirs.append(store.entry("t", "1", "", writing("quick")))
        writing("slow")(folder)

    ours = store.entry("t", "1", "", overtaken)
    assert (ours.identity, (ours.folder / "rows").read_text()) == (theirs[0].identity, "quick")
    assert len(os.listdir(tmp_path)) == 1


def test_a_remover_that_is_paused_holds_up_no_other(tmp_path):
    store = Store(tmp_path)
    folder = store.entry("t", "1", "", writing("old")).folder
    lock = hold(str(folder), alone=True)
    assert (store.entry("t", "1", "", writing("new")).folder / "rows").read_text() == "new"
    os.close(lock)


def test_an_entry_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        Store(tmp_path).entry("t", "1", "", lambda _: 1 / 0)
    assert os.listdir(tmp_path) == []
