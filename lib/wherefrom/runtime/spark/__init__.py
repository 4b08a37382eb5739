"""The differences between classic Spark and Spark Connect, cache lifetimes, and DataFrame helpers."""
