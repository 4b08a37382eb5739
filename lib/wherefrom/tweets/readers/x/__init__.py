"""Readers of the formats that X itself produces."""
