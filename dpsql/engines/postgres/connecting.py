"""Connect to the server, or say why not.

libpq's messages quote parts of the URL, and in a malformed one any part may be the password. So
each cause is told in words of our own, and no error has one of psycopg's as its context.
"""

import os
import re
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from dpsql.policy.model import Policy
from dpsql.stops import Failed

Connection = psycopg.Connection[tuple[Any, ...]]

OLDEST = 14
CONNECT_SECONDS = 10

# With a second @, libpq would take a part of the password for the host, and look that up.
_URL = re.compile(r"postgres(ql)?://([^@/?]*@)?[^@]*")
_DEFAULTS = {
    "fallback_application_name": "dpsql",
    "keepalives_idle": "30",
    "tcp_user_timeout": "30000",  # so that a connection that a firewall has dropped is noticed
}
_PASSWORD = "Give it in PGPASSWORD, in ~/.pgpass or in engine.url."
_ADDRESS = "Check that it is running, and the host and port in engine.url."
_CAUSES = {
    "no password supplied": f"the server asks for a password. {_PASSWORD}",
    "authentication failed": f"the password or the role is wrong. {_PASSWORD}",
    r"database .* does not exist": "the server has no such database. Check engine.url.",
    r"role .* (does not exist|is not permitted)": "no such role may log in. Check engine.url.",
    "permission denied for database": "the role has no CONNECT right on the database. Grant it.",
    r"pg_hba\.conf": "the server's pg_hba.conf does not let this role in from here.",
    "too many|slots are reserved": "the server has too many connections. Try again later.",
    "the database system is": "the server is starting or stopping. Try again later.",
    "(resolve|translate) host": "the host's name is not known. Check engine.url and PGHOST.",
    "timeout expired|timed out": f"the server did not answer in time. {_ADDRESS}",
    "SSL|certificate": "TLS could not be set up. Check `sslmode` and the certificates.",
    "invalid .*value|bad value": "an option has a wrong value. Check engine.url and PG variables.",
    "refused|server running|server closed": f"the server is down or out of reach. {_ADDRESS}",
}
_UNKNOWN = "the reason is withheld, as it could quote a password. psql with that URL will tell it."


def parameters(policy: Policy) -> dict[str, Any]:
    """The URL's options. libpq takes the rest from the environment and the password file."""
    waiting = {} if "PGCONNECT_TIMEOUT" in os.environ else {"connect_timeout": CONNECT_SECONDS}
    if _URL.fullmatch(policy.url):
        with suppress(psycopg.Error, ValueError):
            given = conninfo_to_dict(policy.url)
            return {**_DEFAULTS, **waiting, **given, "client_encoding": "UTF8"}
    raise policy.place.at("engine", "url").error(
        "is not a valid URL, or has an unknown option",
        "Write postgresql://USER@HOST:PORT/DATABASE?OPTION=VALUE. In a name or a password, write "
        "@ as %40, / as %2F, ? as %3F, & as %26, = as %3D, a space as %20 and % as %25.",
    )


def connect(options: dict[str, Any]) -> Connection:
    """It prepares no statement, as a pooler may give each transaction another session."""
    try:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    except (psycopg.Error, ValueError) as error:
        said = str(error)
        cause = next((ours for sign, ours in _CAUSES.items() if re.search(sign, said)), _UNKNOWN)
    else:
        if not (cause := _unfit(connection.info)):
            return connection
        connection.close()
    raise Failed(f"Cannot connect to PostgreSQL: {cause}")


def _unfit(server: psycopg.ConnectionInfo) -> str:
    if (version := server.server_version // 10_000) < OLDEST:
        return f"the server has version {version}, and dpsql needs {OLDEST} or newer."
    # In another encoding, a text that one row holds can make a conversion fail.
    if (encoding := server.parameter_status("server_encoding")) != "UTF8":
        return f"the database's encoding is {encoding}, and dpsql needs UTF8."
    return ""
