"""One analyst's run of statements, and the cost that they have set for each query."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from dpsql.analysis.syntax.statements import Explain, Query, Set, classify
from dpsql.answer import Answer
from dpsql.curator.attempt import attempt
from dpsql.curator.curator import Curator
from dpsql.engines.opening import open_engine
from dpsql.errors import RefusedError
from dpsql.policy.load import load
from dpsql.privacy.accounting import Cost, valid_delta, valid_epsilon


class Session:
    def __init__(
        self,
        policy: str | os.PathLike[str],
        epsilon: float | None = None,
        delta: float | None = None,
        *,
        tables: Mapping[str, object] | None = None,
        spark: object = None,
    ) -> None:
        _changed(Cost(1.0), epsilon, delta)  # fail before anything is opened
        self.curator = Curator(load(policy), partial(open_engine, tables=tables, spark=spark))
        self.offer = _changed(self.curator.policy.query, epsilon, delta)

    def execute(
        self,
        statement: str,
        parameters: Sequence[object] = (),
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> Answer:
        offer = _changed(self.offer, epsilon, delta)
        return attempt(self.curator.policy, lambda: self._execute(statement, parameters, offer))

    def _execute(self, statement: str, parameters: Sequence[object], offer: Cost) -> Answer:
        match classify(statement):
            case Query(text):
                return self.curator.answer(text, parameters, offer)
            case Explain(text):
                return self.curator.explain(text, parameters, offer)
            case Set(name, value):
                if parameters:
                    raise RefusedError("SET takes no parameters")
                self.offer = _changed(self.offer, **{name: value})
                return Answer([], [], [], Cost(0.0), [])


def _changed(cost: Cost, epsilon: float | None = None, delta: float | None = None) -> Cost:
    try:
        cost = cost if epsilon is None else replace(cost, epsilon=valid_epsilon(epsilon))
        return cost if delta is None else replace(cost, delta=valid_delta(delta))
    except ValueError as error:
        raise RefusedError(str(error)) from None
