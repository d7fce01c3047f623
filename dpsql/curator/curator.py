"""analyse → plan → charge → measure → noise → release → answer"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from dpsql.analysis.analyse import analyse
from dpsql.answer import Answer, Row, listing
from dpsql.curator import running
from dpsql.curator.attempt import charge
from dpsql.curator.explain import explain
from dpsql.curator.overseer import UNWATCHED, Overseer
from dpsql.curator.rehearsal import rehearse_statements, require_zone
from dpsql.curator.sizes import limit_listed
from dpsql.engines import Engine
from dpsql.engines.opening import open_engine
from dpsql.engines.sandbox.sandbox import Sandbox
from dpsql.engines.sandbox.sealed import Sealed
from dpsql.errors import OperationalError, RefusedError, point_into
from dpsql.inference.columns import noisy_data, without_intervals, without_rows, without_values
from dpsql.inference.forecast import Preview, forecasts
from dpsql.inference.intervals.margins import Margins
from dpsql.inference.intervals.outputs import ReleasedOutput
from dpsql.inference.notes import notes
from dpsql.kernel.accountant import Accountant, Charges
from dpsql.kernel.table import private_table
from dpsql.ledger import Ledger, Payer
from dpsql.policy.model import Policy
from dpsql.policy.schema import fit
from dpsql.privacy.accounting import Cost
from dpsql.rewrite.plan import Plan
from dpsql.rewrite.planner import plan
from dpsql.sql.data import Data, Field
from dpsql.timing.allowance import Timetable
from dpsql.timing.machine import Machine, calibrate

UNKEPT = "This answer could not be written to the ledger, so history will not have it."


class Curator:
    """Stands between one policy's data and its analysts. Threads can share it."""

    def __init__(
        self,
        policy: Policy,
        engine: Callable[[Policy], Engine] = open_engine,
        machine: Machine | None = None,
    ) -> None:
        self.policy = policy
        with ExitStack() as opened, ThreadPoolExecutor(1) as meanwhile:
            sealed = meanwhile.submit(Sealed, policy.memory_limit, policy.disk_limit)
            self._engine = engine(policy)
            opened.callback(self._engine.close)
            self.schema = fit(self.policy, self._engine.columns)
            self._sandbox = Sandbox(sealed.result(), self.schema, self._engine)
            opened.callback(self._sandbox.close)
            self.ledger = Ledger(self.policy.ledger, self.policy.budget, self.policy.accounting)
            self._timetable = machine and Timetable(
                machine, self._engine, self._sandbox, self.schema
            )
            self.close = opened.pop_all().close

    def plan(self, query: str, parameters: Sequence[object], requested: Cost) -> Plan:
        """Reads no private row and is free."""
        try:
            can_select, naive = requested.delta > 0, self._engine.translates
            analysis = analyse(
                query, parameters, self.schema, self._sandbox, can_select=can_select, naive=naive
            )
            accounting, keeps_steps = self.policy.accounting, self._engine.keeps_steps
            planned = plan(analysis, requested, self.schema, accounting, keeps_steps)
            limit_listed(planned.tables, self.policy.memory_limit)
            return planned
        except RefusedError as error:
            point_into(error, query)
            raise
        except RecursionError:
            hint = "Use fewer levels of subqueries."
            raise RefusedError("the query is nested too deeply", hint=hint) from None

    def explain(
        self, query: str, parameters: Sequence[object], requested: Cost, *, translated: bool = True
    ) -> Answer:
        """The SQL that is `translated` for another engine names its sources and hidden ids."""
        with self._engine.snapshot():
            planned = self.plan(query, parameters, requested)
            translations = self._bind(planned) if self._engine.translates else {}
            lines = explain(planned, translations if translated else {})
        rows: list[Row] = [(line,) for line in lines]
        return replace(listing(["plan"], rows), is_plan=True)

    def preview(self, query: str, requested: Cost) -> Preview:
        with self._engine.snapshot():
            planned = self.plan(query, (), requested)
            return Preview(planned.cost, forecasts(planned))

    def calibrate(self) -> Machine:
        return calibrate(self._engine, self.schema)

    def allowances(self, planned: Plan) -> Mapping[str, float]:
        """The seconds for each noisy table on the machine, if one was given."""
        return self._timetable.allowances(planned) if self._timetable else {}

    def rehearse(self, planned: Plan, see: Callable[[Sequence[Row]], None]) -> None:
        """Run the release with NULL for each noisy value, which shows the rows that are sure."""
        self._sandbox.release(planned.release, *map(without_values, planned.tables), see=see)

    def answer(
        self,
        query: str,
        parameters: Sequence[object],
        requested: Cost,
        payer: Payer | None = None,
        overseer: Overseer = UNWATCHED,
    ) -> Answer:
        """The charge is durable before the query reads a private row, and is never refunded."""
        with self._engine.snapshot():
            return self._answer(query, parameters, requested, payer or self.ledger, overseer)

    def _answer(
        self,
        query: str,
        parameters: Sequence[object],
        requested: Cost,
        payer: Payer,
        overseer: Overseer,
    ) -> Answer:
        planned = self.plan(query, parameters, requested)
        for name in planned.sources:
            self._engine.refresh(name)
        if not planned.tables:
            self._sandbox.prepare(planned.release)
            return self._run(planned, None, overseer)
        self._bind(planned)
        overseer.admit(planned)
        accountant = charge(lambda: self._charged(planned, payer, query, parameters))
        answer = replace(self._run(planned, accountant, overseer), cost=accountant.cost)
        try:
            payer.keep(accountant.entry, answer)
        except OperationalError:  # it is paid for, so it is still due
            return replace(answer, notes=[*answer.notes, UNKEPT])
        return answer

    def _charged(
        self, planned: Plan, payer: Charges, query: str = "", parameters: Sequence[object] = ()
    ) -> Accountant:
        accounting, cost = self.policy.accounting, planned.cost
        return Accountant(payer, accounting, cost, query, parameters, planned.late_delta)

    def _bind(self, planned: Plan) -> dict[str, str | None]:
        """Refuse, while that is still free, the SQL that the engine could not run on any rows."""
        noisy, translations = [without_rows(table) for table in planned.tables], {}
        for table in planned.tables:
            each = planned.inputs[name := table.name]
            handed = [self._sandbox.heading(*pair, *noisy) for pair in each.handed.items()]
            translations[name] = self._engine.bind(each.rows, *handed)
            rehearse_statements(table, translations[name], handed, self._engine)
        require_zone(self._sandbox.heading("answer", planned.release, *noisy), self._sandbox)
        return translations

    def _run(
        self, planned: Plan, accountant: Accountant | None, overseer: Overseer = UNWATCHED
    ) -> Answer:
        noisy, outputs, told = list[Data](), list[ReleasedOutput](), list(planned.notes)
        for table in planned.tables:
            assert accountant is not None
            queries = planned.inputs[table.name].handed.items()
            inputs = [self._sandbox.table(name, query, *noisy) for name, query in queries]
            opened = private_table(accountant, table.rows, self._engine, inputs)
            with overseer.private_span(table.name), opened as private:
                released = running.run(table, private)
            data = noisy_data(table, released)
            noisy.append(without_intervals(table, data))
            outputs += (ReleasedOutput(table, released, data, output) for output in table.outputs)
            told += notes(table, released)
        types, rows = self._sandbox.release(planned.release, *noisy, see=overseer.see)
        width, margins = len(planned.names), Margins(planned, outputs)
        return Answer(
            [Field(*pair) for pair in zip(planned.names, types[:width], strict=True)],
            [row[:width] for row in rows],
            margins.intervals(rows),
            planned.cost,
            list(dict.fromkeys([*told, *margins.notes()])),
        )
