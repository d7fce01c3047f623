"""`dpsql serve`: check a policy, then answer its analysts until Ctrl-C or SIGTERM."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec

from dpsql.cli.check import described
from dpsql.cli.formats import printable, say
from dpsql.curator.curator import Curator
from dpsql.errors import InterfaceError, OperationalError
from dpsql.ledger import Analysts
from dpsql.owner.checking.check import check
from dpsql.owner.checking.finding import Topic, counted
from dpsql.policy.load import load
from dpsql.policy.model import Policy


def run_serve(arguments: argparse.Namespace, ready: Callable[[str], None] | None = None) -> None:
    """`ready` is given the server's address, once that takes connections."""
    require_extra()
    from dpsql.server.listening import Server, listen

    policy = load(arguments.policy)
    address = (arguments.host, arguments.port, arguments.cert, arguments.key)
    with _until_stopped(), closing(listen(*address)) as listener:
        _check(policy)
        with closing(curator := Curator(policy)):
            server = Server(curator, listener)
            if listener.is_exposed:
                say("Warning: without --cert and --key, tokens and answers travel unencrypted.")
            say(f"Serving on {listener.url} until Ctrl-C.")
            if ready:
                ready(listener.url)
            if not any(analyst.digest for analyst in Analysts(curator.ledger).all()):
                say("Nobody has a token yet. Make one with `dpsql token add NAME --epsilon E`.")
            server.answer_until_stopped()


def require_extra() -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InterfaceError(
            "The server needs the extra `server`. Install dpsql again as dpsql[server], or run: "
            "pip install fastapi uvicorn"
        )


def _check(policy: Policy) -> None:
    """Only what stops the server is printed, as its log may have more readers than the data."""
    if not os.path.lexists(policy.ledger):
        raise OperationalError(
            f"There is no ledger at {policy.ledger}, and a new one would start the budget whole. "
            "If one was lost, restore it. If this policy is new, `dpsql check` creates it."
        )
    findings = check(policy)
    if fatal := [each for each in findings if each.is_failure or each.topic is Topic.GUESSED]:
        say("\n".join(described(each, "failure") for each in fatal))
        raise OperationalError("The check failed, so the server does not start.")
    warnings = counted(len(findings), "warning", "warnings")
    say(f"The check passed, with {warnings}." + " `dpsql check` shows them." * bool(findings))


@contextmanager
def _until_stopped() -> Iterator[None]:
    """SIGTERM is taken as Ctrl-C, so that temporary files are removed after either."""
    handler, logger = logging.StreamHandler(sys.stderr), logging.getLogger()
    handler.setFormatter(_Printable("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
        say("Stopped.")
    finally:
        signal.signal(signal.SIGTERM, before)
        logger.removeHandler(handler)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record), lines=True)
