"""The second DuckDB. It has no file access and never holds a private row.

So what runs here needs no proof, and its messages can be shown.
"""
