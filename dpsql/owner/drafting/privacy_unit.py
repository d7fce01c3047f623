"""Decide whose each table's rows are, outwards from the column that names the person.

Only the owner can make a table public or one row a person. One that nothing ties to the person, and
of which they have not said either, is left undecided.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dpsql.owner import toml
from dpsql.owner.drafting.dialog import Dialog
from dpsql.owner.drafting.keys import Columns
from dpsql.owner.drafting.links import Basis, Link, Links
from dpsql.owner.drafting.profile import Candidate
from dpsql.owner.drafting.shape import Reach, Shape, shape_of
from dpsql.owner.drafting.units import (
    asked_units,
    households,
    named_units,
    people,
    several_kinds,
    units_like,
)
from dpsql.policy.model import ForeignKey, Nobody, OneRowPerPerson, PrivacyUnit, Unit

_AS_SAID = "as you said"
_BY_NAME = "proposed from the column's name"
_BY_SHAPE = "proposed as all private tables lead to it"
_BY_CHANCE = "Values can match by chance, so make sure of its `unit`."
_WAYS = (
    "It is public: its rows are about nobody, and analysts may read them all.",
    "Each row is a different person.",
    "One of its columns names the person.",
    "Leave it out for now.",
)


@dataclass(frozen=True)
class Decision:
    privacy_unit: PrivacyUnit
    reason: str = _AS_SAID
    columns: Columns = ()  # the unit or the foreign key
    key: Columns = ()  # what that refers to
    doubt: str = ""  # for the owner to see


@dataclass
class Deciding:
    tables: Mapping[str, Sequence[Candidate]]
    links: Links
    dialog: Dialog | None
    decided: dict[str, Decision]  # at first, what the owner has said of whole tables
    likely: Sequence[Reach] = ()  # units that the shape suggests, if none could be proposed
    _declined: set[Candidate] = field(default_factory=set)

    def decide(self, units: Sequence[str]) -> dict[str, Decision]:
        columns = [c for table in self._open() for c in self._ids(table)]
        if units:
            self._take([unit for name in units for unit in named_units(name, columns)])
        elif columns:
            self._propose(columns)
        for table in self.tables if self.dialog else ():
            if table not in self.decided:
                self._ask(table)
        return self.decided

    def _propose(self, columns: Sequence[Candidate]) -> None:
        """With nobody to ask, a proposal stands only if it has no rival."""
        kinds = self._by_name(columns)
        shape = Shape((), None) if kinds else self._by_shape()
        likely = kinds or [each.unit for each in shape.likely]
        if self.dialog:
            default = kinds[0] if kinds else shape.proposed
            self._take(asked_units(columns, self.dialog, likely, default))
        elif len(kinds) > 1:
            raise several_kinds(kinds)
        elif kinds:
            self._take(kinds, _BY_NAME)
        elif unit := shape.proposed:
            self._take([unit], _BY_SHAPE)
            doubt = (
                f"Only the tables' shape suggests that {toml.key(unit.name)} names the person. "
                "If it does not, draft again with --unit TABLE.COLUMN."
            )
            if others := [
                toml.key(r.unit.table, r.unit.name) for r in shape.likely if not r.is_shared
            ]:
                doubt += f" Other ids are {', '.join(others[:3])}."
            self.decided[unit.table] = _doubted(self.decided[unit.table], doubt)
        else:
            self.likely = shape.likely

    def _by_name(self, columns: Sequence[Candidate]) -> list[Candidate]:
        """A household is taken for the person where that ties more tables. It protects no less."""
        kinds, homes = people(columns), households(columns)
        for kind in [kind for kind in kinds if kind.meaning.is_own]:  # people.id ← patient_id
            if kind in kinds and len(kinds) > 1:
                copies = self._reach(kind).copies
                kinds = [other for other in kinds if other is kind or other not in copies]
        if not (homes and len(kinds) == 1):
            return kinds or homes[:1]
        ties_more = set(self._reach(homes[0]).tables) > set(self._reach(kinds[0]).tables)
        return homes[:1] if ties_more else kinds

    def _by_shape(self) -> Shape:
        public = [
            c for t, d in self.decided.items() if d.privacy_unit == Nobody() for c in self.tables[t]
        ]
        return shape_of({t: self._ids(t) for t in self._open()}, public, self.links, self._reach)

    def _reach(self, unit: Candidate) -> Reach:
        trial = Deciding(self.tables, self.links, None, dict(self.decided))
        trial._take([unit])
        tied = {table: trial.decided[table] for table in self._open() if table in trial.decided}
        copies = frozenset(d.columns[0] for d in tied.values() if not d.key)
        return Reach(unit, copies, list(tied))

    def _open(self) -> list[str]:
        return [table for table in self.tables if table not in self.decided]

    def _ids(self, table: str) -> list[Candidate]:
        return [c for c in self.tables[table] if not c.is_date]

    def _take(self, units: Sequence[Candidate], reason: str = _AS_SAID) -> None:
        for unit in units:
            self.decided.setdefault(unit.table, self._unit(unit, reason))
        while proposal := next((p for p in self._proposals() if self._is_accepted(p)), None):
            self.decided[proposal.columns[0].table] = proposal

    def _proposals(self) -> Iterator[Decision]:
        """The best founded first, and then those nearest to the person."""
        links = self.links
        units = [d.columns[0] for d in self.decided.values() if d.columns and not d.key]
        keys = [c for table, d in self.decided.items() if d.columns for c in self.tables[table]]
        for table in self._open():
            declared = (k for k in links.declared(self.tables[table], units) if len(k.key) == 1)
            yield from (self._linked(link, units) for link in declared)
            for c in units_like(units, self._ids(table)):
                is_plain = c.meaning.is_id or c.meaning.is_person or c.meaning.is_personal
                if not links.is_declared(c) and (is_plain or self._holds(c, units)):
                    yield self._unit(c, _BY_NAME)
        for find in (links.declared, links.together, links.by_name, links.by_values):
            for table in self._open():
                yield from (self._linked(link, units) for link in find(self.tables[table], keys))
        for table in self._open():  # with no table that lists the people, and under another name
            for c in (c for c in self._ids(table) if c.may_be_id and not links.is_declared(c)):
                sparse = [u for u in units if u.is_code or (c.meaning.is_id and u.meaning.is_id)]
                if self._holds(c, [u for u in sparse if not links.keys.values(u).is_dense]):
                    yield self._by_chance(self._unit(c, f"{Basis.VALUES.value} the unit's"))

    def _holds(self, found: Candidate, units: Sequence[Candidate]) -> bool:
        return any(self.links.hold_the_same(found, unit) for unit in units)

    def _unit(self, unit: Candidate, reason: str) -> Decision:
        declared = self.links.declared(self.tables[unit.table], self.links.columns)
        keys = {link.via[0]: link.key for link in declared if len(link.via) == 1}
        alike = [
            *units_like([unit], self._ids(unit.table)),
            *(c for c in keys if keys[c] == keys.get(unit)),
        ]
        others = [c for c in dict.fromkeys(alike) if c is not unit]
        doubt = (
            f"{' and '.join(toml.key(c.name) for c in others)} may name people too, but a row "
            f"protects only the person in {toml.key(unit.name)}."
        )
        return Decision(Unit(unit.name), reason, (unit,), doubt=doubt if others else "")

    def _linked(self, link: Link, units: Sequence[Candidate]) -> Decision:
        via, key, reason = link.via, link.key, link.basis.value
        if link.basis is not Basis.DECLARED:
            reason += " " + " and ".join(toml.key(c.table, c.name) for c in key)
        if len(key) == 1 and key[0] in units:
            decision = self._unit(via[0], reason)
        else:
            ours, theirs = (tuple(c.name for c in columns) for columns in (via, key))
            decision = Decision(ForeignKey(ours, key[0].table, theirs), reason, via, key)
        return self._by_chance(decision) if link.basis is Basis.VALUES else decision

    def _by_chance(self, decision: Decision) -> Decision:
        return decision if self.dialog else _doubted(decision, _BY_CHANCE)

    def _is_accepted(self, proposal: Decision) -> bool:
        via, key = proposal.columns, proposal.key
        if self._declined.issuperset(via):
            return False
        if not key and any(d.privacy_unit == proposal.privacy_unit for d in self.decided.values()):
            return True  # a column of this very name is the unit already
        claim = f"refer to {' and '.join(map(str, key))}" if key else "name the person"
        question = f"{'Do' if len(via) > 1 else 'Does'} {' and '.join(map(str, via))} {claim}?"
        if self.dialog and self.dialog.choose(question, ("yes", "no"), 0):
            self._declined.update(via)
        return not self._declined.issuperset(via)

    def _ask(self, table: str) -> None:
        assert self.dialog is not None
        question = f"Nothing ties the table {table} to a person. Whose are its rows?"
        match self.dialog.choose(question, _WAYS):
            case 0:
                self.decided[table] = Decision(Nobody())
            case 1:
                self.decided[table] = Decision(OneRowPerPerson())
            case 2:
                self._take(asked_units(self._ids(table), self.dialog))
                if table not in self.decided:
                    self._ask(table)


def _doubted(decision: Decision, doubt: str) -> Decision:
    return replace(decision, doubt=f"{doubt} {decision.doubt}".rstrip())
