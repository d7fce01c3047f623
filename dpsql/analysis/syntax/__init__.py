"""From text to a tree of allowed nodes."""
