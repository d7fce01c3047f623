"""The rows that the benchmark measures on, and the policies that describe them."""
