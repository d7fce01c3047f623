"""The engine that reads files, frames and the tables of a DuckDB file, in this process."""
