"""A time as spreadsheets write it is read if its instant is certain, and is otherwise counted."""

from datetime import datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql import functions as F
from samples import DEFAULTS, read_posts

from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.sampling import infer_table_spec
from wherefrom.tweets import api
from wherefrom.tweets.corpus.in_memory import build_documents_from_table
from wherefrom.tweets.readers.table_columns import PLAIN_TABLE, build_column_spec
from wherefrom.tweets.readers.timestamps import parse_epoch_ms
from wherefrom.tweets.schema import DATE_ONLY_MS

NAMED_MONTH_FORMATS = ("%d %b %Y", "%d-%b-%Y", "%Y-%b-%d", "%a, %d %b %Y", "%B %d, %Y", "%A, %d %B %Y")
EXPECTED_BY_UTC_TEXT = {
    "31/01/2024 10:00": "2024-01-31T10:00Z",
    "1/31/2024 9:05:07": "2024-01-31T09:05:07Z",
    "31-01-2024 10:00": "2024-01-31T10:00Z",
    "02/02/2024 10:00": "2024-02-02T10:00Z",
    "01.02.2024 10:00": "2024-02-01T10:00Z",
    "2024/02/01 10:00": "2024-02-01T10:00Z",
    "31/01/2024 10:00 +01:00": "2024-01-31T09:00Z",
    "31 Jan 2024 10:00": "2024-01-31T10:00Z",
    "1-SEPT-2024 10:00": "2024-09-01T10:00Z",
    "February 1, 2024, 10:00:07": "2024-02-01T10:00:07Z",
    "Wed, 31 Jan 2024 10:00:00 +0100": "2024-01-31T09:00Z",
    "Wed Jan 31 2024 10:00:00 GMT+0100": "2024-01-31T09:00Z",
    "Wed Jan 31 10:00:00 +0100 2024": "2024-01-31T09:00Z",
    "Jan 31, 2024 · 1:05 PM UTC": "2024-01-31T13:05Z",
    "45322.4166666667": "2024-01-31T10:00Z",
    "01/02/2024 10:00": None,
    "31/13/2024 10:00": None,
    "1/31/2024 9:05 PM": None,
    "45322": None,
    "2024-marketing-3": None,
}


def read_times(path, column, texts, *overrides):
    path.write_text("\n".join([f"user_id,text,{column}", *(f'ann,hello,"{text}"' for text in texts)]))
    rows, tally = read_posts(path, *overrides)
    return [row["time"] for row in rows], tally.warnings


def parse_iso_ms(text):
    return text and int(datetime.fromisoformat(text).timestamp()) * 1000


def test_utc_time_is_read_unless_ambiguous(tmp_path):
    times, warnings = read_times(tmp_path / "a.csv", "created_utc", EXPECTED_BY_UTC_TEXT)
    assert times == list(map(parse_iso_ms, EXPECTED_BY_UTC_TEXT.values()))
    assert warnings == {"zoneless_or_ambiguous_time": 5}


def test_time_without_zone_gives_its_date_or_is_counted(tmp_path):
    dates = ["2024-01-31 23:30", "2024-01-31", "31.01.2024 10:00", "2024/1/31 9:05 PM"]
    dates += ["31 Jan 2024", "31-jan-2024 23:30", "Jan. 31, 2024", "Wednesday, January 31, 2024 9:05 PM"]
    texts = ["31/01/2024 10:00 UTC", "01/31/2024 10:00", "45322.5", "", *dates]
    times, warnings = read_times(tmp_path / "a.csv", "date", texts)
    assert times[:4] == [parse_iso_ms("2024-01-31T10:00Z"), None, None, None]
    assert times[4:] == [parse_iso_ms("2024-01-31T00:00Z") + DATE_ONLY_MS] * len(dates)
    assert warnings == {"zoneless_or_ambiguous_time": 2}


@pytest.mark.parametrize("column", ["date", "created_utc"])
@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y %H:%M", "%m/%d/%Y, %H:%M UTC"])
def test_column_that_shows_its_order_equals_iso_dates(tmp_path, column, date_format):
    times = [datetime(2024, 2, 1, 9, 30), datetime(2024, 1, 31, 23, 5), datetime(2024, 3, 12)]
    iso_format = f"%Y-%m-%d{date_format[8:].removeprefix(',')}"
    expected, _ = read_times(tmp_path / "a.csv", column, [time.strftime(iso_format) for time in times])
    assert None not in expected
    assert read_times(tmp_path / "b.csv", column, [time.strftime(date_format) for time in times]) == (expected, {})


def test_order_that_no_value_shows_is_counted_unless_stated(tmp_path):
    texts = ["01/02/2024", "99/01/2024"]
    assert read_times(tmp_path / "a.csv", "date", texts) == ([None, None], {"zoneless_or_ambiguous_time": 2})
    for order, expected in (("day", "2024-02-01T00:00Z"), ("month", "2024-01-02T00:00Z")):
        override = f"input.names={order}_first_time=date"
        times, _ = read_times(tmp_path / "a.csv", "date", ["01/02/2024", "01.02.2024"], override)
        assert times == [parse_iso_ms(expected) + DATE_ONLY_MS] * 2


@pytest.mark.parametrize("other_column", ["created_at", "published"])
def test_column_with_stated_order_takes_no_time_from_another(tmp_path, other_column):
    (tmp_path / "a.csv").write_text(f"user_id,text,when,{other_column}\nann,hello,,2020-05-05T10:00:00Z\n")
    rows, _ = read_posts(tmp_path / "a.csv", "input.names=day_first_time=when")
    assert [row["time"] for row in rows] == [None]


@pytest.mark.parametrize("text", ["31/01/2024 10:00 UTC", "2024-01-31T10:00Z"])
def test_inferred_time_column_has_one_role_for_any_spelling(text):
    column_spec = build_column_spec(PLAIN_TABLE, DEFAULTS)
    table = pa.table({"user_id": ["ann"], "text": ["hello"], "posted_at": [text]})
    assert infer_table_spec(column_spec, table).name_overrides == {"time": "posted_at"}


@pytest.mark.slow
def test_files_with_one_header_share_their_order(tmp_path, workspace):
    def write_date(name, date):
        (tmp_path / f"{name}.csv").write_text(f"user_id,text,date\n{name},hello,{date}\n")
        return tmp_path / f"{name}.csv"

    paths = [write_date("ann", "01/02/2024"), write_date("bob", "31/01/2024")]
    times = api.read(workspace, paths).orderBy("user_id").select(F.col("history")[0]["time"]).collect()
    assert [time - DATE_ONLY_MS for (time,) in times] == [
        parse_iso_ms(f"2024-{day}T00:00Z") for day in ("02-01", "01-31")
    ]
    with pytest.raises(UserError, match="'date' may hold day_first_time or month_first_time"):
        api.read(workspace, [*paths, write_date("eve", "01/31/2024")])


@given(st.datetimes(datetime(2001, 1, 1), datetime(2099, 1, 1)), st.sampled_from(NAMED_MONTH_FORMATS))
def test_named_month_gives_the_time_that_strftime_wrote(time, date_format):
    texts = pa.array([time.strftime(f"{date_format} %H:%M:%S GMT")])
    assert parse_epoch_ms(texts).to_pylist() == [parse_iso_ms(f"{time:%Y-%m-%dT%H:%M:%S}Z")]


def test_date_without_zone_gives_no_hour():
    posts = pa.table({"user_id": ["ann", "bob"], "text": ["hi", "ho"], "date": ["2024-01-31", "2024-01-31T00:00Z"]})
    ann_hours, bob_hours = build_documents_from_table(posts, DEFAULTS)["hours"].to_pylist()
    assert not ann_hours
    assert bob_hours == "0"
