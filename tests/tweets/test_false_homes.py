"""Texts that resemble a statement of home or a check-in, beside similar texts that are one."""

import pandas as pd
import pytest
from documents import build_documents

import wherefrom
from wherefrom.tweets.check_ins import is_place_name
from wherefrom.tweets.pooled.batch import UserBatch
from wherefrom.tweets.pooled.signals.roles import find_check_in_lines

HOME_BY_DESCRIPTION = {
    "Raising money for schools in Kenya": None,
    "Building wells in Kampala, Uganda": None,
    "Building a school in Kampala": None,
    "Fan of Emily in Paris": None,
    "PhD in Roman history": None,
    "Winter in Kenya": None,
    "Supporting democracy in Hong Kong": None,
    "Human rights in Iran": None,
    "Justice for every journalist in Iran": None,
    "My daughter is a nurse in Ohio": None,
    "Married to a professor at University of Leeds": None,
    "Traductora EN-ES": None,
    "Teacher in Kenya": "Kenya",
    "Poet. In Ottawa": "Ottawa",
    "Human rights lawyer in Nairobi": "Nairobi",
    "Former lawyer turned baker in Leeds": "Leeds",
    "Reporter for the Sentinel in Tulsa": "Tulsa",
    "A family bakery in Tulsa": "Tulsa",
    "Mom of 3 in Ohio": "Ohio",
    "Mom of a toddler and professor at University of Leeds": "Leeds",
    "Ex-Londoner in Sydney": "Sydney",
    "Lecturer at University of Bristol. Formerly Stanford": "Bristol",
    "Ohio by birth, Oregon by choice": "Oregon",
}
HOME_BY_POST = {
    "Sergio Moro em Curitiba": None,
    "Moro em Curitiba": "Curitiba",
    "@ana Moro em Curitiba": "Curitiba",
    "Sim eu moro em Curitiba": "Curitiba",
}
EXCLUDED_REGION_BY_INPUT = {
    ("description", "Mom of a student at Ohio State University"): "Ohio",
    ("location", "Taco Bell"): "Texas",
}
EXCLUDED_COUNTRY_BY_INPUT = {
    ("description", "Raising money for schools in Kenya"): "KE",
    ("description", "Building wells in Kampala, Uganda"): "UG",
    ("description", "Fan of Emily in Paris"): "FR",
    ("description", "PhD in Roman history"): "RO",
    ("description", "I love Japan"): "JP",
    ("description", "Paris Hilton stan"): "FR",
    ("description", "Winter in Kenya"): "KE",
    ("description", "Kenya coffee lover"): "KE",
    ("description", "Italy wine enthusiast | dog mom"): "IT",
    ("description", "Father, Vietnam Vet"): "VN",
    ("description", "My heart is with Lebanon"): "LB",
    ("location", "West Asia"): "US",
}
PLACE_BY_LOCATION = {
    "East Timor": ("TL",),
    "Ex-Londoner in Sydney": ("AU", "New South Wales", "Sydney"),
    "Charlotte, IA": ("US", "Iowa", None),
    "Tuxedo Park, NY": ("US", "New York"),
    "Las Vegas , Nevada": ("US", "Nevada", "Las Vegas"),
    "Monterrey, NL": ("MX",),
}


@pytest.fixture(scope="module")
def predictions():
    locations = [("location", location) for location in PLACE_BY_LOCATION]
    inputs = [*EXCLUDED_REGION_BY_INPUT, *EXCLUDED_COUNTRY_BY_INPUT, *locations]
    rows = [{"user_id": f"u{index}", "text": "ok", column: value} for index, (column, value) in enumerate(inputs)]
    return dict(zip(inputs, wherefrom.locate_users(pd.DataFrame(rows * 5)).itertuples(), strict=True))


@pytest.mark.parametrize(("column", "expected"), [("description", HOME_BY_DESCRIPTION), ("text", HOME_BY_POST)])
def test_home_requires_a_clause_about_the_user(column, expected):
    homes = build_documents(**{column: list(expected)})["home"].to_pylist()
    assert dict(zip(expected, homes, strict=True)) == expected


@pytest.mark.parametrize(("user_input", "excluded_country"), EXCLUDED_COUNTRY_BY_INPUT.items())
def test_country_is_not_predicted(predictions, user_input, excluded_country):
    assert predictions[user_input].country != excluded_country


@pytest.mark.parametrize(("user_input", "excluded_region"), EXCLUDED_REGION_BY_INPUT.items())
def test_region_is_not_predicted(predictions, user_input, excluded_region):
    assert predictions[user_input].region != excluded_region


@pytest.mark.parametrize(("location", "expected"), PLACE_BY_LOCATION.items())
def test_location_gives_its_place(predictions, location, expected):
    user = predictions["location", location]
    assert (user.country, user.region, user.city)[: len(expected)] == expected


def test_veteran_of_a_national_army_keeps_the_country():
    descriptions = ["Canada veteran", "Australia vet nurse", "Kenya vet surgeon", "Nigeria veteran journalist"]
    users = wherefrom.locate_users(pd.DataFrame({"description": descriptions}))
    assert users.country.tolist() == ["CA", "AU", "KE", "NG"]


def test_deployment_country_before_veteran_is_a_home_only_with_a_cue():
    descriptions = ["Kuwait veteran", "US Army, Kosovo veteran", "Iraq/Afghanistan vet", "Living in Vietnam vet"]
    users = wherefrom.locate_users(pd.DataFrame({"description": descriptions}))
    assert users.country.tolist() == ["US", "US", "US", "VN"]


def test_check_in_requires_a_venue_that_is_no_country():
    expected = {
        "Look @ Ukraine https://t.co/x": False,
        "The war in Ukraine https://t.co/x": False,
        "The war in Kharkiv must end https://t.co/x": False,
        "Estoy en Venezuela de corazón": False,
        "Sunset @ Lviv, Ukraine https://t.co/x": True,
        "Domingo em Parque do Ibirapuera https://t.co/x": True,
    }
    documents = build_documents(text=list(expected), links=["instagram.com"] * len(expected))
    assert dict(zip(expected, find_check_in_lines(UserBatch(documents)).tolist(), strict=True)) == expected


def test_country_is_no_place_of_a_post():
    assert not is_place_name("Ukraine", "Ukraine")
    assert is_place_name("Paris", "Paris")
