"""Decide whose each table's rows are, outwards from the column that names the person.

Only the owner can make a table public or one row a person. One that nothing ties to the person, and
of which they have not said either, is left undecided.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dpsql.owner import toml
from dpsql.owner.drafting.dialog import Dialog
from dpsql.owner.drafting.links import Link, Links
from dpsql.owner.drafting.profile import Candidate
from dpsql.owner.drafting.units import asked_units, named_units, sole_unit, units_like
from dpsql.policy.model import ForeignKey, Nobody, OneRowPerPerson, Unit, Whose

_AS_SAID = "as you said"
_WAYS = (
    "It is public: its rows are about nobody, and analysts may read them all.",
    "Each row is a different person.",
    "One of its columns names the person.",
    "Leave it out for now.",
)


@dataclass(frozen=True)
class Decision:
    whose: Whose
    reason: str = _AS_SAID
    column: Candidate | None = None  # the unit or the foreign key
    key: Candidate | None = None  # what that refers to
    doubt: str = ""  # for the owner to see


@dataclass
class Deciding:
    tables: Mapping[str, Sequence[Candidate]]
    links: Links
    dialog: Dialog | None
    decided: dict[str, Decision]  # at first, what the owner has said of whole tables
    _declined: set[Candidate] = field(default_factory=set)

    def decide(self, units: Sequence[str]) -> dict[str, Decision]:
        columns = [c for table in self._open() for c in self.tables[table]]
        if units:
            self._take([unit for name in units for unit in named_units(name, columns)])
        elif self.dialog and columns:
            self._take(asked_units(columns, self.dialog, propose=True))
        else:
            self._take(sole_unit(columns), "proposed from the column's name")
        for table in self.tables if self.dialog else ():
            if table not in self.decided:
                self._ask(table)
        return self.decided

    def _open(self) -> list[str]:
        return [table for table in self.tables if table not in self.decided]

    def _take(self, units: Sequence[Candidate], reason: str = _AS_SAID) -> None:
        for unit in units:
            self.decided.setdefault(unit.table, self._unit(unit, reason))
        while proposal := next((p for p in self._proposals() if self._is_accepted(p)), None):
            assert proposal.column is not None
            self.decided[proposal.column.table] = proposal

    def _proposals(self) -> Iterator[Decision]:
        """The best founded first, and then those nearest to the person."""
        units = [d.column for d in self.decided.values() if d.column and not d.key]
        keys = [c for table, d in self.decided.items() if d.column for c in self.tables[table]]
        for table in self._open():
            for unit in units_like(units, self.tables[table]):
                yield self._unit(unit, "proposed from the column's name")
        for find in (self.links.by_name, self.links.by_values):
            for table in self._open():
                yield from (self._linked(link, units) for link in find(self.tables[table], keys))

    def _unit(self, unit: Candidate, reason: str) -> Decision:
        others = [c for c in units_like([unit], self.tables[unit.table]) if c is not unit]
        doubt = (
            f"{' and '.join(toml.key(c.name) for c in others)} may name people too, but a row "
            f"protects only the person in {toml.key(unit.name)}."
        )
        return Decision(Unit(unit.name), reason, unit, doubt=doubt if others else "")

    def _linked(self, link: Link, units: Sequence[Candidate]) -> Decision:
        via, key = link.via, link.key
        agree = "name and values" if link.by_name else "values alone"
        reason = f"proposed as its {agree} match {toml.key(key.table, key.name)}"
        foreign = Decision(ForeignKey((via.name,), key.table, (key.name,)), reason, via, key)
        decision = self._unit(via, reason) if key in units else foreign
        if link.by_name or self.dialog:
            return decision
        doubt = "Values can match by chance, so make sure of its `unit`."
        return replace(decision, doubt=f"{doubt} {decision.doubt}".rstrip())

    def _is_accepted(self, proposal: Decision) -> bool:
        via, key = proposal.column, proposal.key
        if via is None or via in self._declined:
            return False
        if not key and any(d.whose == proposal.whose for d in self.decided.values()):
            return True  # a column of this very name is the unit already
        claim = f"refer to {key}" if key else "name the person"
        if self.dialog and self.dialog.choose(f"Does {via} {claim}?", ("yes", "no"), 0):
            self._declined.add(via)
        return via not in self._declined

    def _ask(self, table: str) -> None:
        assert self.dialog is not None
        question = f"Nothing ties the table {table} to a person. Whose are its rows?"
        match self.dialog.choose(question, _WAYS, len(_WAYS) - 1):
            case 0:
                self.decided[table] = Decision(Nobody())
            case 1:
                self.decided[table] = Decision(OneRowPerPerson())
            case 2:
                self._take(asked_units(self.tables[table], self.dialog, propose=False))
