"""Readers of posts: a module for each platform or tool, and the shared path from their records to batches."""
