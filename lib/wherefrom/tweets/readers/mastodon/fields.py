"""Parse the fields that all of Mastodon's serializations share: addresses, HTML content, profiles and restrictions."""

import html
import re

from wherefrom.tweets.readers.post_format import JsonObject
from wherefrom.tweets.readers.rows import OPTED_OUT, Row, Rows
from wherefrom.tweets.schema import OPT_OUT, join_links

SUSPEND = "user_suspend"

_MAX_HTML_LENGTH = 500_000
_MAX_FIELD_NAME_LENGTH = 100
_TAG = re.compile(r"<[^<>]*+>")
_LINE_BREAK = re.compile(r"<br ?/?>|</(?:p|li|blockquote)>")
_ANCHOR = re.compile(r"<a [^<>]*+>")
_HREF = re.compile(r'href="([^"]*)"')
_ACCOUNT_URL = re.compile(r"https?://([^/]+)/(?:@|(?:ap/)?users/|u/|profile/)([\w.-]+)")
_LOCATION_FIELD_NAME = re.compile(
    r"locat|locali[sz]a|ubica|\b(?:where|based|lives?|city|country|ort|wohnort|standort|lieu|ville|plaats|woonplaats)\b"
    "|場所|所在地|居住|📍",
    re.I,
)
_PUBLIC_VISIBILITIES = ("public", "unlisted")
_NULL_VISIBILITIES = ("", "none", "nan", "null")  # as scripts write a missing value to a table
_UNRESTRICTED_VISIBILITIES = (*_PUBLIC_VISIBILITIES, *_NULL_VISIBILITIES)


def parse_address(account: JsonObject) -> str | None:
    """Return the `name@server` of an account or mention, or None if it names no server.

    Args:
        account: An object with `acct`, and `url` or `uri`. A server omits its own host from `acct`.
    """
    acct = account.get("acct") or ""
    url = account.get("url") or account.get("uri") or ""
    if "@" in acct.lstrip("@"):
        return acct.lstrip("@")
    url_match = _ACCOUNT_URL.match(url)
    if url_match:
        return f"{acct or url_match[2]}@{url_match[1]}"
    if acct and url.count("/") > 2:
        return f"{acct}@{url.split('/')[2]}"
    return None


def parse_post_id(uri: str | None) -> str | None:
    """Return the id of the status at `uri`, which may be the URI of the status's activity."""
    return uri and uri.removesuffix("/activity")


def parse_content(markup: str | None, content_warning: str | None = None) -> tuple[str, list[str], list[str | None]]:
    """Return the plain text, the linked URLs and the mentioned addresses of a status or profile field.

    Args:
        markup: The HTML content.
        content_warning: If present, it becomes the first line of the text.
    """
    markup = (markup or "")[:_MAX_HTML_LENGTH]
    urls = []
    mentions = []
    for anchor in _ANCHOR.findall(markup):
        href = _HREF.search(anchor)
        if not href or "hashtag" in anchor or 'rel="tag' in anchor:
            continue
        if "mention" in anchor.replace(href[0], ""):
            mentions.append(parse_address({"url": href[1]}))
        else:
            urls.append(href[1])
    escaped_text = _TAG.sub("", _LINE_BREAK.sub("\n", markup))
    text = html.unescape(escaped_text).strip()
    if content_warning:
        text = f"{content_warning}\n{text}"
    return text, urls, mentions


def build_user_row(
    address: str | None, name: str | None = None, note: str | None = None, fields: list | None = None
) -> Row:
    """Return a row that holds only an account's profile.

    Args:
        address: The account's `name@server`.
        name: The display name.
        note: The biography, as HTML.
        fields: The custom profile fields. Mastodon has no location field, but many users add one.
    """
    contents_by_name = {field.get("name") or "": parse_content(field.get("value")) for field in fields or ()}
    location = None
    urls = []
    for field_name, (text, field_urls, _) in contents_by_name.items():
        if location is None and _LOCATION_FIELD_NAME.search(field_name[:_MAX_FIELD_NAME_LENGTH]):
            location = text
        urls += field_urls
    description, _, _ = parse_content(note)
    return Row(
        address,
        handle=address,
        name=name,
        location=location,
        description=description,
        website=join_links(urls[:1]),
        community=address and address.rpartition("@")[2].lower(),
    )


def is_private(visibility: str | None) -> bool:
    """Return whether `visibility` restricts a status. Forks add restricted values, such as `limited` and `local`."""
    return visibility is not None and visibility.lower() not in _UNRESTRICTED_VISIBILITIES


def parse_restriction(account: JsonObject, user_id: str | None) -> Rows:
    """Return the rows that replace a record of a suspended or opted-out account, or an empty list.

    Args:
        account: The account or actor. Its `indexable` and `discoverable` are opt-ins that default to false, so they
            do not indicate an opt-out.
        user_id: The account's address.
    """
    if account.get("suspended") is True:
        return [Row(user_id, kind=SUSPEND)]
    if account.get("noindex") is True:
        return [OPTED_OUT, Row(user_id, kind=OPT_OUT)]
    return []
