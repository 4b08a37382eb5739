"""The minimal Spark job: count_lines.py FILE"""

import sys

from pyspark.sql import SparkSession

print(SparkSession.builder.getOrCreate().read.text(sys.argv[1]).count())
