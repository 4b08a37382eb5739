"""Labelled pages, and the metrics of any method on them."""
