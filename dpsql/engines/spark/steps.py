"""Run a statement's steps, so that those which must be computed once are.

Spark computes a subquery anew in each place that reads it, and computes a lost cache again. A
local checkpoint has no lineage, so whatever reads it gets the very same rows or fails.
"""

import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from dpsql.engines.spark.calls import Frame, Session
from dpsql.engines.spark.session import free
from dpsql.engines.translation.statement import Statement, Step

# No literal has a backtick, and a column that follows these words has its table before it.
_READ = re.compile(r"(?<= FROM | JOIN )`(?:[^`]|``)+`")
_HINT = re.compile(r"^SELECT /\*\+ BROADCAST\(\w+\) \*/ ")


class Checkpoints:
    """Those of one reading."""

    def __init__(self, spark: Session) -> None:
        self._spark = spark
        self._shared: dict[str, str] = {}  # the view of each step, by its SQL and all that it reads
        self._frames: dict[str, Frame] = {}  # by view

    def rows(self, statement: Statement, sources: Mapping[str, str]) -> Sequence[Sequence[Any]]:
        steps: list[Step] = []
        for step in statement.steps:
            if step.once:
                view = self._view(whole(step, steps, sources), shared=step.shared)
                step = Step(step.name, f"SELECT * FROM {view}")
            steps.append(step)
        rows: list[Sequence[Any]] = self._spark.sql(
            whole(statement.result, steps, sources)
        ).collect()
        self._free(self._frames.keys() - set(self._shared.values()))
        return rows

    def close(self) -> None:
        self._free(set(self._frames))

    def _view(self, sql: str, *, shared: bool) -> str:
        if shared and sql in self._shared:
            return self._shared[sql]
        view = new_name()
        self._frames[view] = frame = self._spark.sql(sql).localCheckpoint(eager=True)
        frame.createTempView(view)
        if shared:
            self._shared[sql] = view
        return view

    def _free(self, views: set[str]) -> None:
        for view in views:
            free(self._frames.pop(view))
            self._spark.catalog.dropTempView(view)


def whole(last: Step, steps: Sequence[Step], sources: Mapping[str, str]) -> str:
    """Its SQL with all that it reads written in, as Spark drops a hint that is inside a WITH.

    `sources` has a query for each stored name. Spark can move a hint from inside a correlated
    subquery to the private values that it is asked for, so a step with one gets no hints.
    """
    named = {name: Step(name, sql) for name, sql in sources.items()}
    named |= {step.name: step for step in steps}

    def written(step: Step, *, hinted: bool) -> str:
        sql = step.sql if hinted else _HINT.sub("SELECT ", step.sql)
        hinted = hinted and not step.is_correlated
        return _READ.sub(lambda name: f"({written(named[name[0]], hinted=hinted)})", sql)

    return written(last, hinted=True)


def new_name() -> str:
    return f"dpsql_{uuid.uuid4().hex}"
