"""Tell what is not read as it is written, and what of a private file is left to be guessed."""

from collections.abc import Iterator

from dpsql.owner import toml
from dpsql.owner.checking.finding import Finding, Topic, counted
from dpsql.owner.reader import Opened, Reader
from dpsql.policy.model import Nobody

_WHY = "One private row can change a guess, and analysts can see that."


def check_cells(reader: Reader, opened: Opened) -> Iterator[Finding]:
    for faults in opened.source.faults(reader.cursor):
        if faults.column is None:
            problem = f"{counted(faults.count, 'line is', 'lines are')} malformed."
            topic, what = Topic.MALFORMED_LINES, ""
        else:
            problem = f"{counted(faults.count, 'cell is', 'cells are')} unreadable, and so NULL."
            topic, what = Topic.UNREADABLE_CELLS, "the cell "
        places = [f"{f.file}, line {f.line}: {what}{f.cause}" for f in faults.first]
        if more := faults.count - len(places):
            places.append(f"and {more:,} more")
        fix = "Correct the file, or the policy's `type` or `csv`."
        yield Finding(topic, problem, fix, opened.table.name, faults.column, faults.count, places)


def check_guesses(opened: Opened) -> Iterator[Finding]:
    name, source = opened.table.name, opened.source
    if isinstance(opened.table.privacy_unit, Nobody):
        return
    declared = opened.table.csv.settings()
    if found := [setting for setting in source.format.settings() if setting not in declared]:
        fix = f"{_WHY} Pin it under [{toml.key('tables', name, 'csv')}]:"
        problem, lines = "How it is written is guessed.", list(map(toml.setting, found))
        yield Finding(Topic.GUESSED, problem, fix, name, details=lines)
    if differing := sorted(set(source.guessed_settings) - {setting.key for setting in found}):
        problem = f"Its files differ in {' and '.join(differing)}, which is guessed for each."
        yield Finding(Topic.GUESSED, problem, f"{_WHY} Save them alike, and pin that.", name)
    if columns := source.guessed_types:
        problem = f"{counted(len(columns), 'column has its', 'columns have their')} type guessed."
        fix = f"{_WHY} Add these types under [{toml.key('tables', name, 'columns')}]:"
        lines = [f"{toml.key(c)} = {toml.value({'type': opened.types[c]})}" for c in columns]
        yield Finding(Topic.GUESSED, problem, fix, name, None, len(columns), lines)
