"""The search for the tags that declare a market agrees with a full parse."""

import pytest

from wherefrom.pages.features.markets import get_target_country
from wherefrom.pages.features.parsing import parse_page
from wherefrom.pages.readers import markup_search
from wherefrom.pages.readers.records import RawPage

URL = "http://shop.com/a"
ALTERNATE_LINK = f'<link rel=alternate hrefLang="en-NZ" href="{URL}">'


@pytest.fixture(autouse=True)
def in_process_parser(monkeypatch):
    monkeypatch.setattr(markup_search, "map_isolated", lambda function, items, self_test: function(items))


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('<!doctype html><HTML LANG = "en-IE">', "IE"),
        ('<html data-test="a<b" xml:lang="en-IE" lang="en-IE">', "IE"),
        ('<script>a > b; lang="fr-ca"</script><meta content="en_KE" property="og:locale">', "KE"),
        (f"<html lang=en-IE>{ALTERNATE_LINK}", "NZ"),
        ("<html lang=de-DE>", None),
        ("<html lang=en><body><p lang=en-IE>", None),
        ("<html lang=en-IE", None),
    ],
)
def test_declared_market_equals_that_of_full_parse(html, expected):
    assert markup_search.find_declared_markets([RawPage(URL, html)]) == [expected]
    assert get_target_country(parse_page(URL, html)) == expected


def test_equal_alternate_links_depend_on_page_url():
    pages = [RawPage(URL, ALTERNATE_LINK), RawPage("http://shop.com/b", ALTERNATE_LINK)]
    assert markup_search.find_declared_markets(pages) == ["NZ", None]
