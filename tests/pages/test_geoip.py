"""GeoIP lookups. geoip2 reads MaxMind's databases, and maxminddb all other layouts."""

import geoip2.database
import maxminddb
import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from wherefrom.pages.lookups.addresses import find_majority_country, open_geoip
from wherefrom.runtime.errors import UserError

NESTED_RECORD = {"country": {"iso_code": "AT"}}


def write_database(directory, record_by_network, database_type="synthetic"):
    writer = MMDBWriter(database_type=database_type)
    for network, record in record_by_network.items():
        writer.insert_network(IPSet([network]), record)
    path = str(directory / "test.mmdb")
    writer.to_db_file(path)
    return path


@pytest.mark.parametrize(
    ("database_type", "record", "uses_geoip2"),
    [
        ("GeoLite2-Country", NESTED_RECORD, True),
        ("GeoIP2-City", NESTED_RECORD, True),
        ("GeoIP2-Enterprise", NESTED_RECORD, True),
        ("DBIP-Country-Lite", NESTED_RECORD, False),
        ("GeoLite2-Country", {"country_code": "AT"}, False),
        ("ipinfo_lite.mmdb", {"country": "Austria", "country_code": "AT"}, False),
    ],
)
def test_open_geoip_selects_reader_by_layout(tmp_path, monkeypatch, database_type, record, uses_geoip2):
    record_by_network = {"5.0.0.0/24": record, "4.0.0.0/24": {"registered_country": {"iso_code": "DE"}}}
    path = write_database(tmp_path, record_by_network, database_type)
    unused_readers = [geoip2.database.Reader(path)]
    monkeypatch.setattr(geoip2.database, "Reader", lambda _: unused_readers.pop())
    countries = map(open_geoip(path), ["5.0.0.9", "4.0.0.9", "6.0.0.9", "::1", "invalid"])
    assert list(countries) == ["AT", None, None, None, None]
    assert (not unused_readers) == uses_geoip2


@pytest.mark.parametrize("name", ["GeoLite2-Country-Test", "GeoIP2-Country-Test"])
def test_open_geoip_matches_maxminddb_on_every_network(data, name):
    path = str(data / f"network/{name}.mmdb")
    with maxminddb.open_database(path) as reader:
        expected = {str(network[0]): record.get("country", {}).get("iso_code") for network, record in reader}
    get_country = open_geoip(path)
    assert len(expected) > 100
    assert {address: get_country(address) for address in expected} == expected


def test_open_geoip_reads_real_nested_and_flat_layouts(data):
    get_nested_country = open_geoip(str(data / "network/GeoLite2-Country-Test.mmdb"))
    assert list(map(get_nested_country, ["81.2.69.160", "2a02:d500::1", "10.0.0.1"])) == ["GB", None, None]
    get_flat_country = open_geoip(str(data / "network/dbip-country.mmdb"))
    assert list(map(get_flat_country, ["129.13.0.1", "10.0.0.1"])) == ["DE", None]


@pytest.mark.parametrize(
    "record",
    [
        {"country": "AT", "country_name": "Austria", "continent": "EU"},
        {"country": "Austria", "country_code": "AT", "asn": "AS1"},
        {"city": "Vienna", "country": "AT"},
    ],
)
def test_open_geoip_reads_ipinfo_layouts(tmp_path, record):
    get_country = open_geoip(write_database(tmp_path, {"5.0.0.0/24": record}))
    assert list(map(get_country, ["5.0.0.9", "5.0.1.0", "::1"])) == ["AT", None, None]


def test_open_geoip_rejects_database_without_countries(tmp_path):
    path = write_database(tmp_path, {"5.0.0.0/24": {"autonomous_system_number": 1}})
    with pytest.raises(UserError, match="has no country for any address"):
        open_geoip(path)


def test_open_geoip_rejects_other_file_format(tmp_path):
    path = tmp_path / "invalid"
    path.write_text("hello")
    with pytest.raises(UserError, match="not a MaxMind database"):
        open_geoip(str(path))


def test_find_majority_country_breaks_ties_alphabetically():
    assert find_majority_country(["US", None, "DE", "US"]) == "US"
    assert find_majority_country(["US", "DE"]) == "DE"
    assert find_majority_country([None]) == ""
