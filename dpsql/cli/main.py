"""Run the command that was asked for, and give its exit status."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import closing

from dpsql import errors
from dpsql.cli.arguments import parse_arguments
from dpsql.cli.formats import CANCELLED, printable

_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours. What imports make lasts, so collecting it is in vain.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by whoever started us
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = parse_arguments(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", errors.Warning)
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            _run(arguments)
            sys.stdout.flush()
    except errors.Error as error:
        _say(str(error))
        return {errors.RefusedError: 3, errors.BudgetError: 4}.get(type(error), 1)
    except KeyboardInterrupt:
        _say(CANCELLED)
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # as in `dpsql ... | head`, which is no fault
            _say(f"Error: {error}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0


def _run(arguments: argparse.Namespace) -> None:
    # Each brings in DuckDB and sqlglot, which --help and a usage error do without.
    match arguments.command:
        case "demo":
            from dpsql.cli.demo import demo

            demo(arguments.policy)
        case "init":
            from dpsql.cli.init import run_init

            run_init(arguments)
        case "check":
            from dpsql.cli.check import run_check

            run_check(arguments.policy, arguments.format)
        case "audit":
            from dpsql.cli.audit import run_audit

            run_audit(arguments)
        case "budget" | "history":
            _show_ledger(arguments)
        case _:
            _run_session(arguments)


def _show_ledger(arguments: argparse.Namespace) -> None:
    from dpsql.cli.spending import show_budget, show_history
    from dpsql.cli.terminal import Screen
    from dpsql.ledger import Ledger
    from dpsql.policy.load import load

    policy, screen = load(arguments.policy), Screen(arguments.format)
    ledger = Ledger(policy.ledger, policy.budget, policy.accounting)
    if arguments.command == "budget":
        show_budget(screen, ledger, policy.accounting)
    else:
        show_history(screen, ledger, arguments.number)


def _run_session(arguments: argparse.Namespace) -> None:
    from dpsql.cli import script
    from dpsql.cli.terminal import Terminal
    from dpsql.session import Session

    session = Session(arguments.policy, arguments.epsilon, arguments.delta)
    terminal = Terminal(session, arguments.format)
    with closing(session.curator):
        if arguments.sql is not None:
            script.run(terminal, io.StringIO(arguments.sql))
        elif arguments.file or not sys.stdin.isatty():
            with script.as_text(arguments.file or sys.stdin.buffer) as text:
                script.run(terminal, text)
        else:
            from dpsql.cli.shell import shell

            shell(terminal)


def _say(message: str) -> None:
    print(printable(message, lines=True), file=sys.stderr)
