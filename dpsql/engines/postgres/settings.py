"""The settings of each transaction. They end with it, so no other client of a pooler gets them."""

from dpsql.policy.model import Policy

SEARCH_PATH = "pg_catalog, pg_temp"  # so that nobody's function or operator stands in for one

_FIXED = {
    "search_path": SEARCH_PATH,
    "row_security": "off",  # fail, rather than answer for only some of the rows
    "client_min_messages": "error",
    "exit_on_error": "off",
    # How SQL is read, and how values are written.
    "standard_conforming_strings": "on",
    "array_nulls": "on",
    "transform_null_equals": "off",
    "DateStyle": "'ISO, YMD'",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    # Guards make expressions long, which compile slowly, and hide how many rows pass a filter.
    "jit": "off",
    "enable_nestloop": "off",
    "join_collapse_limit": "20",
    "from_collapse_limit": "20",
}
_MEMORY_SHARES = 8  # each sort of each worker may take one, and each hash table two
_MOST_KILOBYTES = 2**21 - 1
_MOST_MILLISECONDS = 2**31 - 1
_GRACE_SECONDS = 5  # the client cancels first, if it is alive

_AT_MOST = """SELECT set_config(name, CAST({0} AS text), true)
    FROM unnest(ARRAY['statement_timeout', 'idle_in_transaction_session_timeout']) AS name
    WHERE extract(epoch FROM CAST(current_setting(name) AS interval)) * 1000
        NOT BETWEEN 1 AND {0}"""


def settings(policy: Policy) -> str:
    """A timeout of the server's own is kept if it is shorter than the policy's."""
    values = dict(_FIXED)
    if policy.memory_limit:
        values["work_mem"] = str(min(policy.memory_limit // _MEMORY_SHARES >> 10, _MOST_KILOBYTES))
    statements = [f"SET LOCAL {name} = {value}" for name, value in values.items()]
    if (milliseconds := 1000 * (policy.time_limit + _GRACE_SECONDS)) <= _MOST_MILLISECONDS:
        statements.append(_AT_MOST.format(int(milliseconds)))
    return "; ".join(statements)
