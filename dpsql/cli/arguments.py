"""The commands and their options."""

import argparse
import io
import sys
from collections.abc import Callable, Sequence
from functools import partial

from dpsql.cli.formats import FORMATS
from dpsql.policy.urls import WHERE_URLS_GO, is_url
from dpsql.privacy.accounting import valid_delta, valid_epsilon

_ABOUT = """\
Differentially private SQL. With no SQL it opens a shell, or reads statements from a pipe.

exit status: 0 answered; 1 policy, data or engine error; 2 usage; 3 refused or not valid SQL;
4 the budget cannot pay"""
_NO_URLS = (
    f"no command takes a URL, and `init` drafts from files only. {WHERE_URLS_GO} Give each table "
    'its source = "SCHEMA.TABLE" and its `unit` there, and then run `dpsql check`.'
)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    words = sys.argv[1:] if argv is None else argv
    if any(is_url(word.partition("=")[2] if word.startswith("-") else word) for word in words):
        parser.error(_NO_URLS)  # any other error would quote it, with its password
    arguments = parser.parse_args(argv)
    if arguments.command not in (None, "audit") and (arguments.sql is not None or arguments.file):
        parser.error(f"-c and -f cannot be used with `{arguments.command}`")
    if arguments.command != "demo":  # which finds a place of its own
        arguments.policy = arguments.policy or "dpsql.toml"
    return arguments


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dpsql", description=_ABOUT, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    _add_shared(parser, policy=None, format_="table")
    _add_queries(parser, "run", default=None)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, about in (
        ("demo", "make a small shop with its policy, and query it"),
        ("init", "draft a policy for your files"),
        ("check", "compare the policy with its data; exact, so for the owner alone"),
        ("budget", "show what is spent and what remains"),
        ("history", "list the paid queries, or show one's answer again for free"),
        ("audit", "test on made-up tables that queries spend no more than they claim"),
    ):
        command = commands.add_parser(name, help=about, description=about)
        _add_shared(command, policy=argparse.SUPPRESS, format_=argparse.SUPPRESS)
    commands.choices["history"].add_argument("number", nargs="?", default="", help="of a query")
    _add_queries(commands.choices["audit"], "audit", default=argparse.SUPPRESS)
    _add_drafting(commands.choices["init"])
    return parser


def _add_queries(parser: argparse.ArgumentParser, verb: str, default: str | None) -> None:
    add = partial(parser.add_mutually_exclusive_group().add_argument, default=default)
    add("-c", dest="sql", metavar="SQL", help=f"{verb} these statements")
    add("-f", dest="file", type=_opened, help=f"{verb} the statements in this file")
    add = partial(parser.add_argument, default=default)
    for name, check in (("epsilon", valid_epsilon), ("delta", valid_delta)):
        about = f"the {name} that each query may spend (default: the policy's)"
        add(f"--{name}", type=_number(check), metavar=name[0].upper(), help=about)


def _add_drafting(init: argparse.ArgumentParser) -> None:
    init.add_argument("files", nargs="+", metavar="FILE", help="or a folder, glob or database")
    for option, metavar, about in (
        ("--unit", "COLUMN", "the column that names the person, or TABLE.COLUMN"),
        ("--public", "TABLE", "a table whose rows are about nobody; analysts may read them all"),
        ("--one-row-per-person", "TABLE", "a table in which each row is a different person"),
        ("--csv", "TABLE.KEY=VALUE", "how a file is written, where that is ambiguous"),
    ):
        init.add_argument(option, action="append", default=[], metavar=metavar, help=about)


def _add_shared(parser: argparse.ArgumentParser, policy: str | None, format_: str) -> None:
    about = "the policy file (default: dpsql.toml)"
    parser.add_argument("-p", dest="policy", default=policy, metavar="POLICY", help=about)
    parser.add_argument("--format", choices=FORMATS, default=format_, help="(default: table)")


def _number(check: Callable[[object], float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            return check(float(text))
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


def _opened(path: str) -> io.BufferedReader:
    try:
        return open(path, "rb")
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {path}: {error.strerror}") from None
