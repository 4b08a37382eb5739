"""Parse geotags from table columns, text values and GeoParquet."""
