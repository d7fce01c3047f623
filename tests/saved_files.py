"""One small table as people save it, and what tests ask of the table `t` of an engine."""

import datetime as dt

from dpsql.policy.section import dotted
from dpsql.sql.trees import template

CLEAN = "id,name,paid,day\n1,Zoë €,1234.5,2024-01-31\n2,Bob,,2024-02-01\n"
TYPES = {"id": "BIGINT", "name": "VARCHAR", "paid": "DOUBLE", "day": "DATE"}
ROWS = [(1, "Zoë €", 1234.5, dt.date(2024, 1, 31)), (2, "Bob", None, dt.date(2024, 2, 1))]


def rows(engine):
    with engine.reading() as measure:
        return measure(template("SELECT * FROM source.t"))


def source_of(engine):
    return engine._versions.opened["t"]


def pinning(engine):
    """The lines of a policy that say all that was found."""
    lines = [f"csv.{setting}" for setting in source_of(engine).format.settings()]
    types = engine.columns["t"].items()
    return "\n".join([*lines, *(f'columns.{dotted(name)}.type = "{t}"' for name, t in types)])


def guesses(engine):
    return source_of(engine).guessed_settings, source_of(engine).guessed_types


def faults(engine):
    """For each column or fault of lines: the column, the total, and some lines with their cause."""
    with engine.for_owner() as cursor:
        found = list(source_of(engine).faults(cursor))
    return [(f.column, f.count, {each.line: each.cause for each in f.first}) for f in found]
