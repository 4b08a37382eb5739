"""Write tables, totals and models, and load stored models."""
