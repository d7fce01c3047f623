"""One analyst's run of statements, on a policy here or on a server."""
