"""Aggregates across people, which become noisy tables."""
