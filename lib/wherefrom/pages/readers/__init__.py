"""Readers that turn files and tables of pages into rows of features. Only `frames` and `url_hosts` import Spark."""
