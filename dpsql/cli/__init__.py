"""The `dpsql` command and its shell."""
