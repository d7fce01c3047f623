"""What an analyst should know to read an answer, from public and released values only."""
