"""What is known of an expression: its type, its range, its groups, and how it can fail."""
