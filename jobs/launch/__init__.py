"""The spark-submit front end: find Spark, ship the packages, then call `cli` or submit to the cluster."""
