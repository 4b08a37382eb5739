"""Feature extraction: from the bytes of a page to its features and clues. Nothing here imports Spark."""
