"""Translate a measurement's SQL for an engine that has no TRY, into SQL that no row can make fail.

    try(a * b)   →   CASE WHEN <the product fits> THEN a * b END

Every node is given DuckDB's type and meaning, with its implicit casts written out, and is reduced
to a short list of `primitives`. An engine's dialect has a form for each that cannot fail. Whatever
has no such form is `Unsupported`: nothing is ever passed on as it stands.
"""
