"""Build users from the records of `tweets.readers`: from files, a DataFrame, or a table in memory.

`rules` declares the rules that Spark (`assembly`) and Arrow (`in_memory`) both apply. Both then run `aggregation`.
"""
