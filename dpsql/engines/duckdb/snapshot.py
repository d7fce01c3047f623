"""The versions that one statement reads, whose keys are checked together."""

from collections.abc import Sequence

from sqlglot import exp

from dpsql import deadline
from dpsql.engines.duckdb.database import Attached
from dpsql.engines.duckdb.lookups import drop_needless_distinct
from dpsql.engines.duckdb.version import Version, on_views, withholding
from dpsql.engines.duckdb.versions import Versions
from dpsql.engines.embedded import Connection, fetch, session
from dpsql.engines.versions import checks
from dpsql.policy.model import ForeignKey, Key, Policy, Table
from dpsql.sql.trees import Expr, copied, to_sql
from dpsql.sql.types import fold
from dpsql.sql.views import sources_in
from dpsql.stops import Failed


class Snapshot:
    def __init__(self, database: Connection, policy: Policy, versions: Versions) -> None:
        self._database, self._policy, self._versions = database, policy, versions
        self._held: dict[str, Version] = {}  # by folded name
        self._sound: set[str] = set()  # those whose keys have passed
        self._unique: set[Key] = set()
        self._attached: Attached | None = None

    def checked(self, name: str) -> Version:
        """The table's version, and with it those of the tables that lead to its people."""
        for table in checks.path_of(self._policy, self._policy.tables[fold(name)]):
            if (key := fold(table.name)) not in self._held:
                self._held[key] = self._versions.current(table, self._database_file)
            if key not in self._sound:
                self._check_keys(table)
                self._sound.add(key)
        return self._held[fold(name)]

    def on_versions(self, query: Expr) -> Expr:
        """A copy of the query that reads these versions."""
        for name in sources_in(query):
            self.checked(name)
        if self._unique:
            drop_needless_distinct(query := copied(query), self._has_unique_key)
        return on_views(query, self._version)

    def require_intact(self) -> None:
        for key, version in self._held.items():
            if version.fixed and not version.fixed.is_intact():
                raise checks.overwritten(self._policy.tables[key])

    def end(self) -> None:
        self._held, self._attached = {}, None
        self._versions.tidy()

    def _version(self, name: str) -> Version:
        return self._held[fold(name)]

    def _database_file(self) -> Attached:
        """One version of it for all the statement's tables."""
        self._attached = self._attached or self._versions.attached()
        return self._attached

    def _check_keys(self, table: Table) -> None:
        """A unique key has one person whatever the tables above, and that is the quicker test."""
        policy, columns = self._policy, self._versions.columns
        for key in checks.shareable_keys(policy, table):
            if not self._is_unique(key) and self._any(
                table, checks.shared_keys(policy, columns, key)
            ):
                raise checks.shared_key(table, key[1])
        if isinstance(link := table.privacy_unit, ForeignKey):
            self._is_unique(link.referenced)
            types = {fold(name): type_ for name, type_ in columns[table.name].items()}
            is_text = any(types[via] == "VARCHAR" for via, _ in link.pairs)
            may_collate = is_text and self._versions.opened[table.name].stored
            if may_collate and self._any(table, checks.shared_matches(policy, columns, table)):
                raise checks.shared_key(table, link.via)

    def _is_unique(self, key: Key) -> bool:
        repeats = checks.repeated_keys(self._policy, key)
        if key not in self._unique and not self._any(self._policy.tables[key[0]], repeats):
            self._unique.add(key)
        return key in self._unique

    def _has_unique_key(self, table: str, names: Sequence[str]) -> bool:
        chosen = set(map(fold, names))
        return any(of == fold(table) and chosen >= set(key) for of, key in self._unique)

    def _any(self, table: Table, rows: exp.Select) -> bool:
        """Whether a check finds a row. It runs once for each set of versions that it reads."""

        def count() -> int:
            with deadline.set_aside(), session(self._database) as cursor:
                return int(fetch(cursor, on_views(checks.count_of(rows), self._version))[0][0])

        read = [(self._policy.tables[fold(n)], self._version(n).identity) for n in sources_in(rows)]
        with withholding():
            return self._version(table.name).recall(f"{read} {to_sql(rows)}", count) > 0
        raise Failed(
            f"The keys of `{table.name}` could not be checked. Run `dpsql check` to see why."
        )
