"""Spherical geometry, the gazetteer, countries and reverse geocoding."""
