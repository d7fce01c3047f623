"""One query from text to answer. Exact results are held in `rounds` and nowhere else."""
