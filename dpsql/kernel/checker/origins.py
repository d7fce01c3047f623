"""Which values tell a row's person, and which equalities hold two rows to one person."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from dpsql.policy.model import ForeignKey, Key, Unit
from dpsql.policy.schema import Schema
from dpsql.sql.types import NUMBERS, Kind, fold, kind

AS_DIGITS = "digits"  # in place of a type: the cast to text that makes 7 and 7.0 one id
_FAMILIES = {**dict.fromkeys(NUMBERS, Kind.INTEGER), Kind.ENUM: Kind.TEXT}


@dataclass(frozen=True)
class Origin:
    """A value that is a stored column of the row's own person, or else NULL."""

    table: str
    column: str
    cast: str | None = None
    is_number: bool = False  # it is instead the number of a row that is a person by itself
    scan: object = None  # equal for the values that come from one stored row
    # The outer joins, each with a side, that can put NULL in its place on the rows of many people.
    padded: frozenset[tuple[int, str]] = frozenset()


class Ids:
    """What a schema says of people and keys."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._units = {
            table: entry.stored[fold(privacy_unit.column)]
            for table, entry in schema.items()
            if isinstance(privacy_unit := entry.table.privacy_unit, Unit)
        }
        self._types = {unit.type for unit in self._units.values()}

    def person_kind(self, origin: Origin | None) -> Kind | None:
        """The kind of id that a value is, if it is a unit column in the one type of that kind."""
        unit = origin and self._units.get(origin.table)
        if not origin or not unit or fold(unit.name) != origin.column:
            return None
        family = _FAMILIES.get(kind(unit.type), kind(unit.type))
        types = {t for t in self._types if _FAMILIES.get(kind(t), kind(t)) is family}
        return family if origin.cast == _common_cast(unit.type, types) else None

    def tells_person(self, origin: Origin | None) -> bool:
        """Whether a value is the same on the rows of a person, and differs on everyone else's."""
        return bool(origin and not origin.padded and (origin.is_number or self.person_kind(origin)))

    def same_kind(self, first: Origin | None, second: Origin | None) -> bool:
        """Whether both name people, so that they are equal only for one person."""
        return (found := self.person_kind(first)) is not None and found is self.person_kind(second)

    def ties(self, equal: Collection[tuple[Origin, Origin]]) -> bool:
        """Whether two stored rows are of one person if these values of theirs are equal."""
        if any(self.same_kind(*pair) for pair in equal):
            return True
        parts = {((a.column, a.cast), (b.column, b.cast)) for a, b in equal}
        first, second = next(iter(equal))
        return any(
            key == other and parts.issuperset(zip(ours, theirs, strict=True))
            for key, ours in self._keys(first.table)
            for other, theirs in self._keys(second.table)
        )

    def _keys(self, table: str) -> Iterator[tuple[Key, list[tuple[str, str | None]]]]:
        """The referenced keys that a table has or refers to, with each column and its cast."""
        for child, entry in self.schema.items():
            if isinstance(link := entry.table.privacy_unit, ForeignKey):
                parent, names = key = link.referenced
                if parent == table:
                    yield key, [(name, None) for name in names]
                if child == table:
                    types = ((via, self.schema[parent].stored[to].type) for via, to in link.pairs)
                    yield key, [(via, _cast(entry.stored[via].type, to)) for via, to in types]


def _common_cast(type_: str, types: set[str]) -> str | None:
    """The cast by which ids of these types get one spelling each, and no two become one."""
    if len(types) == 1:
        return None
    if all(kind(each) is Kind.INTEGER for each in types) and "UHUGEINT" not in types:
        return _cast(type_, "HUGEINT" if types & {"HUGEINT", "UBIGINT"} else "BIGINT")
    return AS_DIGITS if kind(type_) in (Kind.FLOAT, Kind.DECIMAL) else _cast(type_, "VARCHAR")


def _cast(type_: str, to: str) -> str | None:
    return None if type_ == to else to
