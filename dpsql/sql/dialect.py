"""The dialect in which analysts write, whichever engine holds the data."""

from sqlglot import Dialect

DIALECT = Dialect.get_or_raise("duckdb")
