"""The SQL that counts people's votes for the keys of their groups."""

from sqlglot import exp

from dpsql.analysis.aggregation import Aggregation
from dpsql.kernel.calibration import MOST_GROUPS, VOTE
from dpsql.rewrite import rows
from dpsql.rewrite.rows import PERSON, grouped, input_rows, with_steps
from dpsql.sql.keys import as_text
from dpsql.sql.trees import Expr, call, literal, named, select, template
from dpsql.sql.types import Kind, kind

_PLAIN = (Kind.BOOLEAN, Kind.INTEGER, Kind.TEXT)
# Near enough to a count of distinct keys up to 32, for a fraction of the time.
_ROUGH_COUNT = "bit_count(bit_or(CAST(1 AS BIGINT) << CAST($hash % 62 AS INTEGER)))"
_SHARE = f"CAST(floor({VOTE - 1} / sqrt(COUNT(*))) AS BIGINT)"  # the 1 is room for rounding


def single(aggregation: Aggregation, most: int, many: int | None = None) -> Expr:
    """The votes for each key. A person votes for at most `most`, chosen by a hash, once each.

    With `many`, a last column counts those of its voters who are in about that many groups or more.
    """
    source, keys = aggregation.source, _keys(aggregation)
    counts, texts = [template("COUNT(*)")], _texts(aggregation)
    steps = {"input": input_rows(aggregation, {})}
    if source.person is None:
        chosen = select(keys, "input")
    elif most == 1:  # less than half the cost of the choice below
        lot = exp.PropertyEQ(this=exp.to_identifier("rank"), expression=rows.lot(source, keys))
        first = call("min", call("struct_pack", lot, *keys))
        items = [named(call("struct_extract", first, literal(k.name)), k.name) for k in keys]
        if many:
            items.append(named(template(_ROUGH_COUNT, hash=rows.lot(source, keys)), "size"))
            counts.append(template("SUM(CASE WHEN size >= $many THEN 1 ELSE 0 END)", many=many))
        chosen = select(items, "input").group_by("person")
    else:
        steps, texts = _cells(aggregation)
        chosen = select(keys, "cells").qualify(rows.first_few(source, keys, literal(most)))
    return with_steps(grouped(select([*texts, *counts], "chosen")), **steps, chosen=chosen)


def split(aggregation: Aggregation) -> Expr:
    """The votes for each key, in steps. A person in k groups gives each under 1 / √k of a vote."""
    voters = select([PERSON.copy(), named(template(_SHARE), "share")], "cells").group_by("person")
    steps, texts = _cells(aggregation)
    counted = grouped(select([*texts, template("SUM(share)")], "cells"))
    query = with_steps(
        counted.join("voters", using=[PERSON.name]),
        **steps,
        voters=voters.having(template("COUNT(*) <= $most", most=MOST_GROUPS)),
    )
    return rows.read_once(query, "cells")


def _cells(aggregation: Aggregation) -> tuple[dict[str, exp.Select], list[Expr]]:
    """The steps to each person's keys, once for each text, and those texts.

    Two dates can have one text, so keys of any type but the plainest are told apart as texts.
    """
    keys, texts = _keys(aggregation), _texts(aggregation)
    steps = {"input": input_rows(aggregation, {})}
    held = select([PERSON.copy(), *keys], "input").distinct()
    if all(kind(key.field.type) in _PLAIN for key in aggregation.keys):
        return steps | {"cells": held}, texts
    items = (named(text, key.name) for text, key in zip(texts, keys, strict=True))
    return steps | {"held": held, "cells": select([PERSON.copy(), *items], "held").distinct()}, keys


def _keys(aggregation: Aggregation) -> list[Expr]:
    return [exp.column(key.field.name) for key in aggregation.keys]


def _texts(aggregation: Aggregation) -> list[Expr]:
    return [as_text(exp.column(key.field.name), key.field.type) for key in aggregation.keys]
