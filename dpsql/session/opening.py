"""Open the session that a path or an address names. Only a local one brings in DuckDB."""

import os
from collections.abc import Mapping

from dpsql.errors import InterfaceError
from dpsql.policy.urls import is_served
from dpsql.session.session import Session


def open_session(
    policy: str | os.PathLike[str],
    epsilon: float | None = None,
    delta: float | None = None,
    *,
    tables: Mapping[str, object] | None = None,
    spark: object = None,
    token: str | None = None,
) -> Session:
    if is_served(policy):
        from dpsql.session.remote import RemoteSession

        if tables is not None or spark is not None:
            raise InterfaceError("A server has its own data, so it takes no `tables` or `spark`.")
        return RemoteSession(os.fspath(policy), token, epsilon, delta)
    from dpsql.session.local import LocalSession

    if token is not None:
        raise InterfaceError("A `token` is for a server, whose address starts with http(s)://.")
    return LocalSession(policy, epsilon, delta, tables=tables, spark=spark)
