"""Estimates, intervals, forecasts and notes. From released values, so a fault cannot leak."""
