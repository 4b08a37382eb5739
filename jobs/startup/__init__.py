"""Start-up of the JVM and the Spark session, for the runner and for the spark-submit front end."""
