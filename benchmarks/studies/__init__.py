"""Closer looks at dpsql alone. Run one with python -m benchmarks.studies.NAME."""
