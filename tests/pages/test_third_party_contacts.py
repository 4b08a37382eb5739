"""A contact or an account that a page only cites is not the site's own."""

import pytest
from page_rows import BUILTIN_SCORER, build_pages

BODY = "It rained for most of the week, so there was plenty of time to read and to think about what comes next."
IBAN = "DE89 3704 0044 0532 0130 00"


def predict_country(**page):
    rows = build_pages({"url": "https://notes.com/post"} | page)
    return BUILTIN_SCORER.predict(rows)["country"][0].as_py()


@pytest.mark.parametrize(
    "page",
    [
        {"text": f"{BODY}\nWe stayed at Hotel Miramar, which you can reach on +353 91 564 111."},
        {"html": f"<p>{BODY}<p>We stayed at Hotel Miramar, which you can reach on +353 91 564 111."},
        {"text": f"{BODY} For example, {IBAN} is a valid number."},
        {"text": f"{BODY} An IBAN looks like this:\n{IBAN}"},
        {"text": f"{BODY} The landlord asked me to wire the deposit to {IBAN}."},
    ],
)
def test_cited_contact_does_not_decide_country(page):
    assert predict_country(**page) not in ("IE", "DE")


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ({"text": f"{BODY}\nHotel Miramar. Call us: +353 91 564 111"}, "IE"),
        ({"text": f"{BODY}\n© 2024 Hotel Miramar, +353 91 564 111"}, "IE"),
        ({"text": f"{BODY}\nHotel Miramar, +353 91 564 111", "url": "https://notes.com/contact"}, "IE"),
        ({"html": f"<p>{BODY}<footer>Miramar Hotel<br>+353 91 564 111</footer>"}, "IE"),
        ({"text": f"{BODY}\nMiramar Hotel\n+353 91 564 111"}, "IE"),
        ({"text": f"{BODY}\nMiramar Restaurant, Tel. +353 91 564 111"}, "IE"),
        ({"text": f"Book one of our holiday cottages. {BODY}\nCasa Azul: +353 91 564 111"}, "IE"),
        ({"text": f"{BODY} Fees can be paid by bank transfer to IBAN {IBAN}."}, "DE"),
        ({"text": f"{BODY} Payment should be sent to {IBAN}."}, "DE"),
        ({"text": f"{BODY} Members are asked to send their dues to {IBAN}."}, "DE"),
        ({"text": f"{BODY} You can donate, for example by standing order, to {IBAN}."}, "DE"),
        ({"text": f"{BODY} Please transfer the fee to IBAN {IBAN}."}, "DE"),
        ({"text": f"{BODY} Donations can be sent to our account {IBAN}."}, "DE"),
    ],
)
def test_own_contact_decides_country(page, expected):
    assert predict_country(**page) == expected
