"""The engine that reads tables of a PostgreSQL server."""
