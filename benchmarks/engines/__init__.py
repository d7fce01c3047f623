"""dpsql's time on PostgreSQL and on Spark, beside baselines that take turns with it there."""
