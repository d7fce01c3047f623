"""Open a source into a version: read, found readable, its keys checked, and fixed for its queries.

Whether a version fails depends on no part of a query but the tables that it names, and is known
before the charge.
"""
