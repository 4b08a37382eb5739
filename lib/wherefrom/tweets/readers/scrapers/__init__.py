"""Readers of the tables that third-party collectors make of X's posts."""
