"""Country codes and names."""

import pytest

from wherefrom.geo.countries import COUNTRY_CODES, get_country_name, parse_country_code


def test_country_codes_are_iso_3166_and_kosovo():
    assert len(COUNTRY_CODES) == 249 + 1
    assert "XK" in COUNTRY_CODES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NA", "NA"),
        (" de ", "DE"),
        ("uk", "GB"),
        ("U.S.A.", "US"),
        ("AUT", "AT"),
        ("Côte d'Ivoire", "CI"),
        ("the Netherlands", "NL"),
        ("Bosnia & Herzegovina", "BA"),
        ("ÖSTERREICH", "AT"),
        ("Россия", "RU"),
        ("EU", None),
        ("Atlantis", None),
        ("", None),
        (None, None),
    ],
)
def test_parse_country_code_accepts_codes_and_names(text, expected):
    assert parse_country_code(text) == expected


def test_country_names_round_trip_to_codes():
    assert [parse_country_code(get_country_name(code)) for code in COUNTRY_CODES] == list(COUNTRY_CODES)
