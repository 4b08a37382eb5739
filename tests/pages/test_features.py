"""Parsing of a page, and the features of its host, declarations and language."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherefrom.pages.features.declarations import normalize_charset, normalize_language_tags, parse_content_type_charset
from wherefrom.pages.features.extraction import extract_features
from wherefrom.pages.features.hosts import parse_host
from wherefrom.pages.features.language import detect_languages
from wherefrom.pages.features.limits import UnusablePageError
from wherefrom.pages.features.parsing import parse_page


@pytest.mark.parametrize(("domain", "label"), [("bücher.de", "bücher"), ("Пример.РФ", "Пример")])
def test_parse_page_strips_suffix_of_internationalized_domain(domain, label):
    page = parse_page(f"http://{domain}/", text=f"Write to ann@{domain} now")
    assert page.clue_text == f"Write to ann@{label} now"


def test_parse_page_strips_only_the_whole_suffix_of_its_own_domain():
    page = parse_page("http://news.bbc.co.uk/", text="BBC.Co.UK, bbc.co.uk.bbc.co.uk itv.co.uk bbc.co.ukraine .co.uk")
    assert page.clue_text == "BBC, bbc.bbc itv.co.uk bbc.co.ukraine .co.uk"


def test_suffix_is_stripped_from_turkish_upper_case():
    assert parse_page("http://milliyet.com.tr/", text="MİLLİYET.COM.TR").clue_text == "MİLLİYET"
    assert parse_page("http://kırmızı.com.tr/", text="KIRMIZI.COM.TR").clue_text == "KIRMIZI"


def test_parse_page_uses_text_if_html_is_blank():
    assert parse_page("http://a.com/", b" \n", text="Some words").text == "Some words"


def test_parse_page_rejects_blank_body():
    with pytest.raises(UnusablePageError, match="empty_page"):
        parse_page("http://a.com/", b" \r\n")


def test_parse_host_gives_each_blogspot_blog_its_own_site():
    assert parse_host("www.ann.blogspot.fi").site == "ann.blogspot.fi"
    assert parse_host("www.ann.blogspot.co.uk").site == "ann.blogspot.co.uk"


def test_extract_features_normalizes_declarations():
    html = '<html lang="fr_CH" xml:lang="FR"><meta name="DC.language" content="fr, de"><meta charset="latin1">'
    page = parse_page("http://a.ch/", html, headers={"content-type": "text/html; charset=UTF8"})
    row = extract_features(page)
    expected = {
        "lang": "fr-ch",
        "xml_lang": "fr",
        "content_language_html": "de,fr",
        "content_language_http": "",
        "charset_html": "iso-8859-1",
        "charset_http": "utf-8",
    }
    assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("declarations", "expected"),
    [
        (["en_US", "EN-us", " en-US ", "en_US.UTF-8", "eng-US"], "en-us"),
        (["de, fr, it", "it;de fr", "fr,de;q=0.8,it,de"], "de,fr,it"),
        (["German", "deu", "ger", "DE"], "de"),
        (["", None, "{{lang}}", "xx", "utf-8"], ""),
    ],
)
def test_normalize_language_tags_unifies_aliases(declarations, expected):
    assert set(map(normalize_language_tags, declarations)) == {expected}


@given(st.text("deEN-_,; us1.\0é", max_size=20))
def test_normalization_is_idempotent(text):
    tags = normalize_language_tags(text)
    assert normalize_language_tags(tags) == tags
    charset = normalize_charset(text)
    assert normalize_charset(charset) == charset


def test_normalize_charset_unifies_aliases():
    assert {normalize_charset(name) for name in ("utf8", "UTF-8", '"utf-8"', "utf_8")} == {"utf-8"}
    expected = {"Latin1": "iso-8859-1", "cp1251": "windows-1251", "x-sjis": "shift_jis", "EUC_KR": "euc-kr"}
    assert {name: normalize_charset(name) for name in expected} == expected
    assert parse_content_type_charset("text/html; Charset='UTF8'") == "utf-8"
    assert parse_content_type_charset("text/html") == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("UNSER VEREIN TRIFFT SICH JEDEN DIENSTAG IM ALTEN RATHAUS.", ["de"]),
        ("НАШ КЛУБ СОБИРАЕТСЯ КАЖДЫЙ ВТОРНИК В СТАРОЙ РАТУШЕ.", ["ru"]),
        ("私たちの会は毎週火曜日に古い役場で集まります。", ["ja"]),
        ("Yhdistyksemme kokoontuu\0 joka tiistai \x85vanhalla kaupungintalolla.\ud800\U0001ffff", ["fi"]),
        ("ማኅበራችን በየሳምንቱ ማክሰኞ በአሮጌው ማዘጋጃ ቤት ይሰበሰባል።", ["am"]),
        ("העמותה שלנו נפגשת בכל יום שלישי בבניין העירייה הישן.", ["he"]),
        (
            "This site uses cookies to give you the best experience. " * 3 + "Наш клуб собирается каждый вторник. " * 3,
            ["ru", "en"],
        ),
        ("Home", []),
        ("1234 5678 9012 3456 7890 1234", []),
    ],
)
def test_detect_languages_ranks_main_language_first(text, expected):
    assert detect_languages(text) == expected
