"""Run statements and dot commands from a file or a pipe, as they arrive. An error ends the run."""

import codecs
import io
from contextlib import suppress
from functools import partial
from typing import IO, TextIO

from dpsql.analysis.syntax.statements import MAX_CHARACTERS, is_blank, split
from dpsql.cli.commands import Quit, dispatch
from dpsql.cli.terminal import Terminal


def run(terminal: Terminal, text: TextIO) -> None:
    with suppress(Quit):
        feed(terminal, text)


def feed(terminal: Terminal, text: TextIO) -> None:
    pending = ""
    for line in iter(partial(text.readline, MAX_CHARACTERS), ""):
        if line.lstrip().startswith(".") and is_blank(pending):
            dispatch(terminal, line)
            continue
        pending += line
        statements, pending = split(pending) if ";" in line else ([], pending)
        for statement in statements:
            terminal.run(statement)
        if len(pending) > MAX_CHARACTERS:
            terminal.run(pending)  # to be refused, before any more is read
    if not is_blank(pending):
        terminal.run(pending)


def as_text(stream: IO[bytes]) -> TextIO:
    """UTF-8, or UTF-16 as Windows saves it. A statement with any other byte is refused."""
    assert isinstance(stream, io.BufferedReader)
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return io.TextIOWrapper(stream, "utf-16", errors="replace")
    return io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape")
