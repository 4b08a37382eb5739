"""local-geocode on the profiles of the geotagged users. A user to whom it gives no place counts as wrong."""

import bz2
import json

import numpy as np
import pyarrow as pa
from geocode.geocode import Geocode

from wherefrom.geo.places import load_places
from wherefrom.geo.sphere import NEAR_KM, compute_haversine_km
from wherefrom.runtime.settings import load_settings
from wherefrom.tweets.corpus.in_memory import build_documents_from_table


def measure_accuracy(path):
    with bz2.open(path) as lines:
        posts = [json.loads(line) for line in lines]
    fields = "id_str", "text", "coordinates", "place"
    rows = [
        {name: post.get(name) for name in fields}
        | {"user": {name: post["user"][name] for name in ("id_str", "location")}}
        for post in posts
    ]
    users = build_documents_from_table(pa.Table.from_pylist(rows), load_settings()).to_pandas().dropna(subset="lat")
    geocoder = Geocode()
    geocoder.load()
    matches = [next(iter(geocoder.decode(location or "")), {}) for location in users.location]
    lat, lon = (np.array([place.get(axis, np.nan) for place in matches]) for axis in ("latitude", "longitude"))
    countries = load_places().country[load_places().reverse_geocode(users.lat, users.lon).country]
    return {
        "users": len(users),
        "acc_161": np.mean(compute_haversine_km(lat, lon, users.lat, users.lon) <= NEAR_KM),
        "country_accuracy": np.mean(countries == [place.get("country_code") for place in matches]),
    }
