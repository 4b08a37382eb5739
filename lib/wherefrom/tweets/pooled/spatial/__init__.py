"""The output space of the model: areas, zones, candidate towns and their prior."""
