"""The mention graph: label propagation between users who share a handle."""
