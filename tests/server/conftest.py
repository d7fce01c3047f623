import itertools
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from serving import serving
from support import one_table, write

TABLES = {
    "t": "SELECT i AS id, i % 3 AS k, 'secret ' || i AS phone FROM range(300) t(i)",
    "p": "SELECT i, 'secret' AS code FROM range(1000) t(i)",
}
POLICY = one_table('unit = "id"\nmax_rows = 1', "phone.hidden = true") + (
    '[tables.p]\nsource = "p.parquet"\npublic = true\ncolumns.code.hidden = true\n'
)


@pytest.fixture
def serve(tmp_path):
    """serve(settings): a server on a small policy of its own, with a token for `ann`."""
    numbers = itertools.count()
    with ExitStack() as started:

        def serve(settings="", budget="epsilon = 10\ndelta = 1e-4"):
            head = f"[budget]\n{budget}\n{settings}\n"
            policy = write(tmp_path / str(next(numbers)), TABLES, POLICY, head)
            served = started.enter_context(serving(policy))
            served.policy, served.ann = policy, served.add("ann", 5)
            return served

        yield serve


@pytest.fixture
def hold(monkeypatch):
    """hold(served): each query whose SQL has 777 stops in the engine until `go` is set."""
    held = SimpleNamespace(arrived=threading.Semaphore(0), go=threading.Event())

    def hold(served):
        measure = served.curator._engine._measure

        def waiting(kept, query, *tables):
            if "<> 777" in query.sql():
                held.arrived.release()
                assert held.go.wait(60)
            return measure(kept, query, *tables)

        monkeypatch.setattr(served.curator._engine, "_measure", waiting)
        return held

    yield hold
    held.go.set()
