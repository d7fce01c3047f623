"""From a tree to a query whose names are resolved."""
