"""The demo's corpus. Every user, post and site in it is synthetic."""

import csv
import gzip
import json
import random
from pathlib import Path
from typing import NamedTuple


class City(NamedTuple):
    """A city from which users, posts and sites are generated.

    Attributes:
        name: The local name.
        lat: The latitude in degrees.
        lon: The longitude in degrees.
        country: The lower-case ISO 3166-1 alpha-2 code.
        language: The ISO 639-1 code of `sample_text`.
        phone: A phone number with the city's prefix.
        sample_text: A sentence that has no toponym.
        local_words: Space-separated words that are specific to the city.
    """

    name: str
    lat: float
    lon: float
    country: str
    language: str
    phone: str
    sample_text: str
    local_words: str


CITIES = [
    City(
        name="Lyon",
        lat=45.76,
        lon=4.84,
        country="fr",
        language="fr",
        phone="+33 4 65 71 00 00",
        sample_text="il fait très beau ce matin et nous allons au marché avec les enfants",
        local_words="gone bouchon traboule",
    ),
    City(
        name="Paris",
        lat=48.86,
        lon=2.35,
        country="fr",
        language="fr",
        phone="+33 1 99 00 00 00",
        sample_text="ce soir nous allons voir un film avec des amis après le travail",
        local_words="périph rer haussmann",
    ),
    City(
        name="Wien",
        lat=48.21,
        lon=16.37,
        country="at",
        language="de",
        phone="+43 1 5550100",
        sample_text="heute ist das Wetter schön und wir gehen mit den Kindern auf den Markt",
        local_words="leiwand oida heuriger",
    ),
    City(
        name="Hamburg",
        lat=53.55,
        lon=9.99,
        country="de",
        language="de",
        phone="+49 40 66969000",
        sample_text="heute Abend gehen wir nach der Arbeit mit Freunden in die Stadt",
        local_words="moin schnack alster",
    ),
    City(
        name="Sevilla",
        lat=37.39,
        lon=-5.99,
        country="es",
        language="es",
        phone="+34 955 000 000",
        sample_text="hoy hace muy buen tiempo y vamos al mercado con los niños",
        local_words="illo feria giralda",
    ),
    City(
        name="Milano",
        lat=45.46,
        lon=9.19,
        country="it",
        language="it",
        phone="+39 02 0000 0000",
        sample_text="oggi il tempo è molto bello e andiamo al mercato con i bambini",
        local_words="navigli sciura schiscetta",
    ),
]
USER_COUNT = 240
SITE_COUNT = 36
_POSTS_PER_USER = 3
_USER_COUNT_WITHOUT_GEOTAGS = 24
_GEOTAG_STD_DEGREES = 0.05


def write_posts(path: Path) -> None:
    """Write posts to `path` as JSON lines of Twitter's API v1.1. A quarter of the users have no geotag."""
    rng = random.Random(0)
    with open(path, "w", encoding="utf-8") as file:
        for user_index in range(USER_COUNT):
            home_city = CITIES[user_index % len(CITIES)]
            user = {
                "id_str": str(1000 + user_index),
                "screen_name": f"demo{user_index}",
                "location": home_city.name if rng.random() < 0.4 else "",
            }
            has_moved = rng.random() < 0.1
            native_city = rng.choice(CITIES) if has_moved else home_city
            is_geotagged = user_index >= USER_COUNT // 4
            for post_index in range(_POSTS_PER_USER):
                text = _generate_text(rng, native_city, user_index)
                point = _generate_point(rng, home_city)
                post = {
                    "id_str": str(user_index * 10 + post_index),
                    "text": text,
                    "lang": native_city.language,
                    "user": user,
                    "coordinates": point if is_geotagged else None,
                }
                print(json.dumps(post, ensure_ascii=False), file=file)


def _generate_text(rng: random.Random, native_city: City, user_index: int) -> str:
    """Return six common words, and sometimes a local word or a mention of a user with the same home city."""
    words = rng.sample(native_city.sample_text.split(), 6)
    if rng.random() < 0.3:
        words += rng.sample(native_city.local_words.split(), 1)
    if rng.random() < 0.3:
        mentioned_index = rng.randrange(user_index % len(CITIES), USER_COUNT, len(CITIES))
        words.append(f"@demo{mentioned_index}")
    return " ".join(words)


def _generate_point(rng: random.Random, city: City) -> dict[str, object]:
    """Return a GeoJSON point near `city`."""
    lon = round(rng.gauss(city.lon, _GEOTAG_STD_DEGREES), 4)
    lat = round(rng.gauss(city.lat, _GEOTAG_STD_DEGREES), 4)
    return {"type": "Point", "coordinates": [lon, lat]}


def write_posts_without_geotags(path: Path) -> None:
    """Write a CSV table to `path` whose profile locations name a town, a region, a country or no place."""
    rng = random.Random(0)
    english_text = "what a long day it has been"
    locations_and_texts = [
        ("Hamburg", CITIES[3].sample_text),
        ("Texas", english_text),
        ("India", english_text),
        ("she/her", english_text),
        ("", CITIES[5].sample_text),
        ("London, ON", english_text),
    ]
    for user_index in range(len(locations_and_texts), _USER_COUNT_WITHOUT_GEOTAGS):
        city = CITIES[user_index % len(CITIES)]
        location = city.name if rng.random() < 0.6 else ""
        locations_and_texts.append((location, city.sample_text))
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["user", "location", "text"])
        for user_index, (location, text) in enumerate(locations_and_texts):
            writer.writerow([f"user{user_index:02}", location, text])


def write_corpus(path: Path) -> None:
    """Write texts and their URLs to `path` as JSON lines, as in FineWeb or C4. No URL indicates a country."""
    with open(path, "w", encoding="utf-8") as file:
        for site_index in range(SITE_COUNT):
            city = CITIES[site_index % len(CITIES)]
            text = f"{city.sample_text.capitalize()}. {city.name}, {city.phone}"
            page = {"id": site_index, "url": f"https://site{site_index:02}.example/", "text": text}
            print(json.dumps(page, ensure_ascii=False), file=file)


def write_pages(path: Path) -> None:
    """Write a WARC file to `path`. Half of each city's pages carry their country's Creative Commons licence."""
    with open(path, "wb") as file:
        for site_index in range(SITE_COUNT):
            city = CITIES[site_index % len(CITIES)]
            is_licensed = site_index // len(CITIES) % 2 == 1
            html = _build_html(city, is_licensed)
            record = _build_warc_record(site_index, html)
            file.write(gzip.compress(record, mtime=0))


def _build_html(city: City, is_licensed: bool) -> str:
    footer = f"{city.name}, {city.phone} "
    if is_licensed:
        footer += f'<a rel="license" href="https://creativecommons.org/licenses/by/3.0/{city.country}/">CC BY</a>'
    return f'<html lang="{city.language}"><p>{city.sample_text}</p><footer>{footer}</footer></html>'


def _build_warc_record(site_index: int, html: str) -> bytes:
    http_message = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n{html}".encode()
    warc_header = (
        "WARC/1.1\r\n"
        "WARC-Type: response\r\n"
        f"WARC-Target-URI: http://site{site_index:02}.example/\r\n"
        f"WARC-Record-ID: <urn:uuid:00000000-0000-4000-8000-{site_index:012}>\r\n"
        "WARC-Date: 2020-01-01T00:00:00Z\r\n"
        "Content-Type: application/http; msgtype=response\r\n"
        f"Content-Length: {len(http_message)}\r\n\r\n"
    )
    return warc_header.encode() + http_message + b"\r\n\r\n"
