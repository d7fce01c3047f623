"""Spark's types and syntax, under the `settings` that dpsql fixes."""

import json
import re
from collections.abc import Mapping, Sequence

from dpsql.engines.spark import forms, moments, numbers
from dpsql.engines.spark.types import from_plain, plain, type_for
from dpsql.engines.translation.dialect import Dialect, Term
from dpsql.engines.translation.values import Value, extent
from dpsql.sql.types import Kind, kind

_ESCAPED = re.compile(r"['`\\\x00-\x1f]|\$(?=\{)")


class Spark(Dialect):
    """Every text is valid UTF-8 under the binary collation, as `columns` reads it so."""

    name = "Spark"
    forms = numbers.FORMS | moments.FORMS | forms.FORMS
    window_options = frozenset({"IGNORE NULLS"})
    looks_one_query_out = filters_late = backtracks = True
    deepest = 150  # an executor's usual stack holds the compiling of about 700
    gather = "collect_list"
    end_of_text = r"\z"

    def type(self, type_: str) -> str:
        return type_for(type_)

    def quoted(self, name: str) -> str:
        return quoted(name)

    def string(self, text: str) -> str:
        return "'" + _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "'"

    def constant(self, text: str | None, type_: str) -> str:
        if text is None or (type_ == "DATE" and not text.endswith("infinity")):
            return super().constant(text, type_)
        if type_ == "VARCHAR":
            return self.string(text)
        is_whole = kind(type_) in (Kind.INTEGER, Kind.TIMESTAMP, Kind.TIME)
        written = plain(text, type_)
        return from_plain(written if is_whole else self.string(written), type_)

    def table(self, types: Sequence[str], columns: Sequence[Sequence[str | None]]) -> str:
        """As one text, which is parsed many times faster than VALUES. Its rows are public."""
        cells = (
            [cell if cell is None else plain(cell, type_) for cell in column]
            for type_, column in zip(types, columns, strict=True)
        )
        rows = self.string(json.dumps(list(zip(*cells, strict=True))))
        items = (f"{from_plain(f'get(cells, {i})', t)} AS c{i + 1}" for i, t in enumerate(types))
        listed = f"SELECT explode(from_json({rows}, 'array<array<string>>')) AS cells"
        return f"SELECT /*+ BROADCAST(given) */ {', '.join(items)} FROM ({listed}) AS given"

    def let(self, values: Mapping[str, Value], body: str) -> str:
        for name, value in values.items():
            body = forms.let(name, value.sql, body)
        return body

    def same(self, first: Value, second: Value) -> str:
        return f"({first.sql} <=> {second.sql})"

    def summand(self, value: Value) -> str:
        return f"CAST({value.sql} AS DECIMAL(38,{extent(value.type).scale}))"

    def first(self, value: Value, order: Sequence[Term], condition: str | None) -> str:
        fields = [
            (sql, term.descending)
            for term in order
            for sql in (
                f"({term.sql} IS {'NOT ' * (term.nulls_first != term.descending)}NULL)",
                term.sql,
            )
        ]
        row = forms.struct([*(sql for sql, _ in fields), value.sql])
        row = f"CASE WHEN {condition} THEN {row} END" if condition else row
        if len({term.descending for term in order}) == 1:
            return f"{'max' if order[0].descending else 'min'}({row}).f{len(fields)}"
        tests = (
            f"WHEN a.f{i} {sign} b.f{i} THEN {-result if descending else result}"
            for i, (_, descending) in enumerate(fields)
            for sign, result in (("<", -1), (">", 1))
        )
        ordered = f"array_sort(collect_list({row}), (a, b) -> CASE {' '.join(tests)} ELSE 0 END)"
        return f"get({ordered}, 0).f{len(fields)}"


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
