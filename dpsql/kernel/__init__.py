"""The privacy kernel: all that stands between exact results and the rest of dpsql."""
