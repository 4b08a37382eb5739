"""Combine the signals' evidence into calibrated predictions."""
