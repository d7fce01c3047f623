"""DuckDB's types, and the building and printing of SQL trees."""
