"""Builders of small inputs, and helpers that run the readers without Spark."""

import json

import pandas as pd

from wherefrom.pages.readers.files import PageReader
from wherefrom.runtime.readers.input_statistics import InputStatistics
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.settings import load_settings
from wherefrom.runtime.storage.sources import Source
from wherefrom.tweets.readers.files import PostReader

DEFAULTS = load_settings()


def build_warc_record(url, body, headers="Content-Type: text/html", status="200 OK", kind="response", warc_headers=""):
    """Return an uncompressed WARC record of an HTTP response."""
    payload = body.encode() if isinstance(body, str) else body
    message = f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + payload
    record_header = (
        f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\n{warc_headers}"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(message)}\r\n\r\n"
    )
    return record_header.encode() + message + b"\r\n\r\n"


def write_json_lines(path, records):
    """Write `records` to `path`, and return `path`."""
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def build_tweet(number, user, text="hello", point=None, **fields):
    """Return a tweet of API v1.1. `point` is (lat, lon), and the keyword `profile` adds fields to its user."""
    coordinates = point and {"type": "Point", "coordinates": [point[1], point[0]]}
    author = {"id_str": str(user), "screen_name": f"u{user}"} | fields.pop("profile", {})
    return {"id_str": str(number), "text": text, "user": author, "coordinates": coordinates} | fields


def collect_rows(batches):
    """Return the rows of Arrow batches as dicts."""
    return [row for batch in batches for row in batch.to_pylist()]


def read_with(reader, path):
    """Return the rows that `reader` yields for the file `path`, and their tally."""
    tally = Tally()
    rows = collect_rows(reader(Source.from_local_path(path), tally))
    tally.add_used(len(rows))
    return rows, tally


def read_passthrough_types(reader, path):
    """Return the schema of the passthrough columns that `reader` finds in the file `path`."""
    statistics = InputStatistics()
    list(reader.read_files([(Source.from_local_path(path), Tally())], Tally(), statistics))
    return statistics.passthrough_types


def read_posts(path, *overrides):
    """Return the records and tally of a file of posts. `overrides` are settings, as `--set` takes them."""
    settings = load_settings(overrides=overrides) if overrides else DEFAULTS
    return read_with(PostReader(settings), path)


def read_pages(path, with_clues=False):
    """Return the feature rows and tally of a file of pages."""
    return read_with(PageReader(DEFAULTS, with_clues), path)


def read_sorted_table(directory, by):
    """Return the Parquet table in `directory`, sorted by the columns `by`."""
    return pd.read_parquet(directory).sort_values(by).reset_index(drop=True)
