"""Accuracy, SQL coverage, time and memory of dpsql beside other libraries."""
