"""Typed reading of one TOML table, with errors that name the file, the key and the fix."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from dpsql.errors import PolicyError, did_you_mean
from dpsql.policy.urls import shown

T = TypeVar("T")
_EXPECTED = {str: "text in quotes", bool: "true or false", int: "a whole number", list: "a list"}


@dataclass(frozen=True)
class Place:
    """A key in a policy file."""

    file: str
    keys: tuple[str, ...] = ()

    def at(self, *keys: str) -> "Place":
        return Place(self.file, self.keys + keys)

    def error(self, problem: str, fix: str = "") -> PolicyError:
        where = f"{self.file}: {dotted(*self.keys)}" if self.keys else self.file
        return PolicyError(f"{where}: {problem}. {fix}".rstrip())


@dataclass(frozen=True)
class Section:
    place: Place
    entries: dict[str, Any]

    def only(self, known: Collection[str]) -> "Section":
        for key in self.entries:
            if key not in known:
                fix = f"{did_you_mean(key, known, cutoff=0)} The keys here are {', '.join(known)}."
                raise self.place.at(key).error("unknown key", fix)
        return self

    def section(self, key: str) -> "Section":
        entries = self.entries.get(key, {})
        if not isinstance(entries, dict):
            fix = f"Write {dotted(key)} = {{ key = value }}, or give it a [section] of its own."
            raise self.place.at(key).error(f"{shown(entries)} is not a table of keys", fix)
        return Section(self.place.at(key), entries)

    def sections(self) -> Iterator[tuple[str, "Section"]]:
        return ((key, self.section(key)) for key in self.entries)

    def get(self, key: str, type_: type[T]) -> T | None:
        value: T | None = self.entries.get(key)
        if value is not None and type(value) is not type_:
            raise self.place.at(key).error(
                f"cannot be {shown(value)}", f"Write {_EXPECTED[type_]}."
            )
        if isinstance(value, str) and "\0" in value:
            raise self.place.at(key).error("holds a NUL character", "Remove it.")
        return value

    def checked(self, key: str, check: Callable[[object], T], default: T) -> T:
        """The key's value as `check` returns it. `check` raises ValueError for a wrong one."""
        try:
            return check(self.entries[key]) if key in self.entries else default
        except ValueError as error:
            raise self.place.at(key).error(str(error)) from None


def dotted(*keys: str) -> str:
    """Keys as TOML writes them."""
    return ".".join(
        key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
        for key in keys
    )
