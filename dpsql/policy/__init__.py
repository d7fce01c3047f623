"""The owner's `dpsql.toml`: reading it, and fitting it to the columns that the data has."""
