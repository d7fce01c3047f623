"""Running SQL and reading sources. No privacy logic lives here."""
