"""The `tweets` commands."""

from wherefrom.geo.places import load_places


def preload_data() -> None:
    """Load the table of places while Spark starts. Every prediction and every report needs it."""
    load_places()
