"""`dpsql serve` under load and under SIGKILL, and its latency beside a query in process."""
