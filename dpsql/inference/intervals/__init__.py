"""95% intervals of an answer's values, from released values only."""
