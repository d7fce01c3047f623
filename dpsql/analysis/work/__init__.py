"""Bound the work that one person can cause: rows after joins × the cost of the expressions."""
