"""One query from text to answer. Exact results are held in `exact` and nowhere else."""
