"""Default settings, Spark properties and small reference lists."""
