"""The `pages` commands."""
