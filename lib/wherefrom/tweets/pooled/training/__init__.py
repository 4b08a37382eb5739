"""Fit the layers of a locator from geotags, or from pseudo-labels of the input."""
