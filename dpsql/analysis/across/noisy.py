"""The noisy tables of a query. One that is asked for twice, in whatever words, is made once."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

from sqlglot import exp

from dpsql.analysis.across.groups import domains_of
from dpsql.analysis.across.operands import size_of_groups
from dpsql.analysis.across.outer import spell_outer_columns
from dpsql.analysis.across.ranking import tells_empty
from dpsql.analysis.aggregation import (
    GROUPING_SET,
    Aggregate,
    Aggregation,
    Key,
    Private,
    Ranking,
    TopK,
)
from dpsql.analysis.refusal import refusal
from dpsql.analysis.relations import Rows, Uses
from dpsql.analysis.rows.workspace import Workspace
from dpsql.analysis.values.domains import key_domains, listed_keys
from dpsql.sql.data import Field
from dpsql.sql.trees import Expr, cast, literal, named, select, template, to_sql

MAX_NOISY_TABLES = 64

Sets = tuple[tuple[int, ...], ...]


@dataclass
class Draft:
    """A noisy table whose groups are still open, as they can depend on how it is used."""

    rows: Rows
    keys: list[Key]
    aggregates: list[Aggregate]
    sets: Sets | None
    work: Workspace
    ranking: Ranking | None = None
    uses: Uses = field(default_factory=Uses)
    name: str = ""
    trimmed: str = ""  # the view of its groups that seem to have rows, if that is wanted

    @property
    def fields(self) -> list[Field]:
        numbered = [Field(GROUPING_SET, "INTEGER")] if self.sets else []
        return [key.field for key in self.keys] + [a.field for a in self.aggregates] + numbered

    def table(self, *, all_groups: bool) -> tuple[exp.Table, Uses | None]:
        """Where to read it, and its uses if each of its rows is one group."""
        if self.sets and not (self.aggregates and all(a.adds_up for a in self.aggregates)):
            return self._set_by_set(self.sets, all_groups), None
        draft, work = self._shared(), self.work
        if (trims := bool(self.keys and self.aggregates) and not all_groups) and not draft.trimmed:
            draft.trimmed = work.table_name("step")
            work.views[draft.trimmed] = select(
                (exp.column(f.name) for f in self.fields), draft.name
            )
        return exp.table_(draft.trimmed if trims else draft.name), None if self.sets else draft.uses

    def describe(self) -> Aggregation:
        rows, work, aggregates = self.rows, self.work, list(self.aggregates)
        keys = [key.written for key in self.keys]
        domains = domains_of(keys, rows.facts, self.uses, work)
        if not (domains or work.can_select) and len(keys) == 1 and aggregates:
            domains = key_domains(keys, rows.facts, wide=True)
        ranking, added = self.ranking, None
        if self.trimmed and listed_keys(domains) == len(self.keys):
            size = size_of_groups(rows.facts)
            alike = (
                a for a in aggregates if replace(a, label=size.label, field=size.field) == size
            )
            telling = ranking.score if ranking and tells_empty(ranking.score) else size
            if (found := next(alike, telling)) is size:
                aggregates.append(added := size)
            kept = template("$size > 0", size=exp.column(found.field.name))
            if totals := [literal(n) for n, each in enumerate(self.sets or ()) if not each]:
                total = exp.In(this=exp.column(GROUPING_SET), expressions=totals)
                kept = exp.Or(this=kept, expression=total)
            work.views[self.trimmed].set("where", exp.Where(this=kept))
        parts = self.name, self._source(), tuple(self.keys), tuple(domains), tuple(aggregates)
        if ranking:
            return TopK(*parts, ranking=ranking, size=added)
        return Aggregation(*parts, self.sets)

    def _source(self) -> Private:
        rows, unit, facts = self.rows, self.rows.private, self.rows.facts
        assert unit is not None
        stored = {column: found for column in facts.origins if (found := facts.stored(column))}
        anonymous = unit.person is not None and unit.kind is None
        query = spell_outer_columns(rows.select([]), self.work.type_of)
        return Private(unit.table, query, unit.person, rows.most, stored, anonymous)

    def _shared(self) -> "Draft":
        """The draft that asks for the same, which is this one unless there is an earlier."""
        drafts = self.work.noisy
        for other in drafts.values():
            if (
                isinstance(other, Draft)
                and other.fields == self.fields
                and other._text == self._text
            ):
                other.uses.count += 1
                if not other._ranks_like(self):
                    other.ranking = None
                return other
        if len(drafts) >= MAX_NOISY_TABLES:
            raise refusal(
                f"a query may aggregate across people in {MAX_NOISY_TABLES} places at most",
                hint="Use GROUP BY or FILTER in place of many subqueries.",
            )
        self.name = self.work.table_name("noisy")
        drafts[self.name] = self
        return self

    def _ranks_like(self, other: "Draft") -> bool:
        ours, theirs = self.ranking, other.ranking
        if not ours or not theirs or ours.score.field != theirs.score.field:
            return False
        return ours == replace(theirs, score=ours.score)

    @cached_property
    def _text(self) -> tuple[object, ...]:
        """What is measured, with its aliases numbered in order."""
        values = [part.value for each in self.aggregates for part in each.operand.parts]
        query = self.rows.select([*(key.value for key in self.keys), *values])
        aliases = list(dict.fromkeys(alias.name for alias in query.find_all(exp.TableAlias)))
        for name in query.find_all(exp.Identifier):
            if name.name in aliases:
                name.set("this", f"#{aliases.index(name.name)}")
        calls = [each.label for each in self.aggregates]
        return to_sql(query), calls, self.sets, bool(self.rows.unmatched)

    def _set_by_set(self, sets: Sets, all_groups: bool) -> exp.Table:
        """Totals cannot be added up from medians or distinct counts, so each set is measured."""
        parts: list[Expr] = []
        for number, places in enumerate(sets):
            keys = [self.keys[i] for i in places]
            draft = Draft(self.rows, keys, self.aggregates, None, self.work)
            items = [
                exp.column(f.name) if f in draft.fields else named(cast(exp.Null(), f.type), f.name)
                for f in self.fields[:-1]
            ]
            table, _ = draft.table(all_groups=all_groups)
            parts.append(select([*items, named(literal(number), GROUPING_SET)], table))
        name = self.work.table_name("step")
        union = reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), parts)
        self.work.views[name] = union
        return exp.table_(name)
