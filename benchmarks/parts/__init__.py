"""What is measured. Each part lists its jobs, the most telling first, and scores the replies."""
