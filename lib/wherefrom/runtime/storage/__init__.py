"""File systems, listings, locks, and the atomic replacement of an output directory."""
