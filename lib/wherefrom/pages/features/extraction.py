"""The schema of page features, and the extraction of one row of it.

In a feature column, "" means that the page declares no value, and null that the feature's source was not supplied.
"""

from typing import Any

import pyarrow as pa

from wherefrom.pages.features.declarations import normalize_charset, normalize_language_tags, parse_content_type_charset
from wherefrom.pages.features.hosts import Host
from wherefrom.pages.features.markets import get_target_country
from wherefrom.pages.features.parsing import Page

PAPER_FEATURES = (
    "tld",
    "geoip",
    "whois_ip",
    "whois_domain",
    "language",
    "lang",
    "xml_lang",
    "content_language_html",
    "content_language_http",
    "charset_html",
    "charset_http",
)
URL_HOST = "url_host"
_STRING_COLUMNS = ("url", "site", "licence_country", *PAPER_FEATURES, "domain", "licence")
FEATURE_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _STRING_COLUMNS),
        ("addresses", pa.list_(pa.string())),
        ("clues", pa.map_(pa.string(), pa.int32())),
        ("words", pa.list_(pa.int32())),
        ("links", pa.list_(pa.string())),
        (URL_HOST, pa.string()),
        ("target_country", pa.string()),
    ]
)
LIST_COLUMNS = tuple(field.name for field in FEATURE_SCHEMA if pa.types.is_nested(field.type))
# The columns that are exact for a page that was indexed and not parsed, and all the others.
INDEX_FEATURES = ("url", URL_HOST, "site", "domain", "tld", "licence_country", "target_country")
CONTENT_FEATURES = tuple(name for name in FEATURE_SCHEMA.names if name not in INDEX_FEATURES)
# In order of precedence.
_LANGUAGE_META_NAMES = ("content-language", "dc.language", "dcterms.language", "dc.language.iso639-1")


def extract_host_features(host: Host) -> dict[str, Any]:
    """Return the features that `host` gives, keyed by their columns in `FEATURE_SCHEMA`."""
    return {URL_HOST: host.name_without_www, "site": host.site, "domain": host.domain, "tld": host.effective_tld}


def extract_features(page: Page) -> dict[str, Any]:
    """Return the features of `page`, keyed by their columns in `FEATURE_SCHEMA`.

    `extract_clue_columns` adds the clue columns, and `join_network_features` the three network features.
    """
    row = extract_host_features(page.host) | {
        "url": page.url,
        "target_country": get_target_country(page),
        "language": page.language,
        "licence": page.licence.outcome,
        "licence_country": page.licence.country,
        "addresses": page.addresses,
    }
    if page.headers is not None:
        row["content_language_http"] = normalize_language_tags(page.headers.get("content-language"))
        row["charset_http"] = parse_content_type_charset(page.headers.get("content-type"))
    if page.has_markup:
        lang, xml_lang = page.root_languages
        row["lang"] = normalize_language_tags(lang)
        row["xml_lang"] = normalize_language_tags(xml_lang)
        meta_values = map(page.meta.get, _LANGUAGE_META_NAMES)
        meta_languages = map(normalize_language_tags, meta_values)
        row["content_language_html"] = next(filter(None, meta_languages), "")
        meta_charset = normalize_charset(page.meta.get("charset"))
        row["charset_html"] = meta_charset or parse_content_type_charset(page.meta.get("content-type"))
    return row
