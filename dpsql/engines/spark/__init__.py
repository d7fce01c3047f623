"""The engine that runs on Spark, in this process or through Spark Connect."""
