"""`dpsql serve`: a JSON API and a page, for analysts who must not see the data."""
