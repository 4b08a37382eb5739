"""Parse WHOIS (port 43) replies. RFC 3912 defines no format, so four layouts that registries share are supported."""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from wherefrom.geo.countries import parse_country_code
from wherefrom.pages.whois.registrant import (
    REDACTION_PATTERN,
    Contact,
    RegistryResult,
    WhoisStatus,
    resolve_registrant_country,
)

_MAX_LINE_LENGTH = 300
_MAX_NOTICE_LENGTH = 400  # characters; a longer paragraph is assumed to be the terms of use
_MAX_SECTION_LINES = 29

# `[Key] value`, as in Japanese registries, or `Key: value`.
_FIELD_PATTERN = re.compile(r"(?:\w\.? )?\[(.+?)\](.*)|([^\W\d][^:]{0,45}?)[ .]*:(?!//)(.*)")
_PARAGRAPH_BREAK_PATTERN = re.compile(r"\n[ \t\r%#]*\n")

# Patterns for `ReplyLine.key`.
_REGISTRANT_REGEX = r"(?:domain )?(?:registrant|owner|holder|titular)s?"
_REGISTRANT_PREFIX_KEY = re.compile(rf"(?:{_REGISTRANT_REGEX}(?: contact)?|org) (.+)|{_REGISTRANT_REGEX}")
_REGISTRANT_HEADING_KEY = re.compile(
    rf"{_REGISTRANT_REGEX}(?: s address| contact| registrant| details| information| of domain name)*"
    r"|organi[sz]ation(?: using domain name)?"
)
_OTHER_ROLE_KEY = re.compile(r"(?:admin|tech|billing|zone|registrar|reseller|sponsor|name ?server|nserver|dns)")
_HANDLE_REFERENCE_KEY = re.compile(rf"{_REGISTRANT_REGEX}(?: c| s handle| handle| contact handle)?|org")
_HANDLE_DEFINITION_KEY = re.compile(r"nic hdl(?: br)?|contact(?: id)?|handle|id|organisation")
_NAME_KEY = re.compile(r"(?:(?:contact|company|organi[sz]ation) )?name|org|organi[sz]ation|person|company|owner")
_ADDRESS_KEY = re.compile(r"(?:(?:street|postal|s) )?address ?\d?|descr|")
_COUNTRY_KEY = re.compile(r"country(?: code| economy)?")
_DOMAIN_KEY = re.compile(r"domain(?: ?name)?")
_REFERRAL_KEY = re.compile(r"refer|whois|(?:registrar )?whois server|referralserver")
_REGISTRAR_KEY = re.compile(r"(?:sponsoring )?registrar(?: name| organization)?")

_NOT_FOUND_PATTERN = re.compile(
    r"\bno (?:match|entries|data|object|found|such|(?:domain )?records|information|existe)|nothing found"
    r"|not (?:been )?(?:found|registe?red|exist|known|find|have an entry)|status:\s*(?:\d+ )?(?:free|available)"
    r"|^available|\bis (?:free|available)(?:\.?$| for (?:registration|purchase))",
    re.I | re.M,
)
_RATE_LIMIT_PATTERN = re.compile(
    r"(?:limit|quota) (?:exceeded|reached)|exceeded (?:your|the)|too many|try again (?:later|in|after)"
    r"|maximum queries|go away for|wait (?:\d+ seconds|a while)|address blocked|temporarily unavailable|be replenished"
    r"|excessive querying|request denied",
    re.I,
)


class ReplyLine(NamedTuple):
    """One parsed line of a reply.

    Attributes:
        key: The field name as lower-case words, or "" for a line that is not a field.
        value: The field value, or the whole text of a line that is not a field.
    """

    key: str
    value: str


BLANK_LINE = ReplyLine("", "")


def is_rate_limited(reply: str) -> bool:
    """Return whether `reply` is a rate-limit notice instead of a record. WHOIS has no status codes.

    Terms of use also mention excessive querying, and some registries add "no entries found" to a real notice.
    So if the reply says that there is no record, only a short paragraph counts as a notice.
    """
    paragraphs = _PARAGRAPH_BREAK_PATTERN.split(reply)
    if _NOT_FOUND_PATTERN.search(reply):
        paragraphs = [paragraph for paragraph in paragraphs if len(paragraph) <= _MAX_NOTICE_LENGTH]
    if not any(map(_RATE_LIMIT_PATTERN.search, paragraphs)):
        return False
    registrar = _find_value(_parse_lines(reply), _REGISTRAR_KEY)
    return not registrar


def read_referral(reply: str) -> str | None:
    """Return the server that `reply` refers to, without the scheme `whois://`, or None."""
    referral = _find_value(_parse_lines(reply), _REFERRAL_KEY)
    return referral.removeprefix("whois://") or None


def read_domain(reply: str, domain: str) -> RegistryResult:
    """Return the registrant's country in `reply`, the record of `domain`, or else the reason and any referral."""
    lines = _parse_lines(reply)
    registrar = _find_value(lines, _REGISTRAR_KEY)
    first_result_by_status: dict[WhoisStatus, RegistryResult] = {}
    for select_registrant_lines in (_select_by_prefix, _select_by_handle, _select_by_heading, _select_domain_paragraph):
        contact = _parse_contact(select_registrant_lines(lines))
        result = resolve_registrant_country(contact, registrar, domain)
        first_result_by_status.setdefault(result.status, result)

    for status in (WhoisStatus.PROXY, WhoisStatus.FOUND):
        if status in first_result_by_status:
            return first_result_by_status[status]
    if WhoisStatus.REDACTED in first_result_by_status:
        return RegistryResult(WhoisStatus.REDACTED, referral=read_referral(reply))
    if not registrar and _NOT_FOUND_PATTERN.search(reply):
        return RegistryResult(WhoisStatus.NOT_FOUND)
    mentions_domain = any(_DOMAIN_KEY.search(line.key) or domain in line.value.lower() for line in lines)
    if not mentions_domain:
        return RegistryResult(WhoisStatus.FAILED)
    status = WhoisStatus.REDACTED if REDACTION_PATTERN.search(reply) else WhoisStatus.NO_COUNTRY
    return RegistryResult(status, referral=read_referral(reply))


def read_network(reply: str) -> RegistryResult:
    """Return the country in `reply`, the record of an IP address.

    It is that of the network in RPSL, and that of the last and most specific registrant at ARIN.
    """
    if referral := read_referral(reply):
        return RegistryResult(WhoisStatus.NO_COUNTRY, referral=referral)
    lines = _parse_lines(reply)
    is_arin = any(line.key == "netrange" for line in lines)
    if is_arin:
        lines.reverse()
    if country := parse_country_code(_find_value(lines, _COUNTRY_KEY)):
        return RegistryResult(WhoisStatus.FOUND, country)
    if _NOT_FOUND_PATTERN.search(reply):
        return RegistryResult(WhoisStatus.NOT_FOUND)
    has_fields = any(line.key for line in lines)
    return RegistryResult(WhoisStatus.NO_COUNTRY if has_fields else WhoisStatus.FAILED)


def _parse_lines(reply: str) -> list[ReplyLine]:
    return [_parse_line(text.strip()[:_MAX_LINE_LENGTH]) for text in reply.splitlines()]


def _parse_line(text: str) -> ReplyLine:
    is_comment = text.startswith(("%", "#", ">>>"))
    if is_comment:
        return BLANK_LINE
    if match := _FIELD_PATTERN.fullmatch(text):
        key = match[1] or match[3]
        value = match[2] or match[4] or ""
        return ReplyLine(_normalize_key(key), value.strip())
    heading = _normalize_key(text)
    if _REGISTRANT_HEADING_KEY.fullmatch(heading) or heading == "address":
        return ReplyLine(heading, "")
    return ReplyLine("", text)


def _normalize_key(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.lower())
    return " ".join(words)


def _find_value(lines: list[ReplyLine], key_pattern: re.Pattern[str]) -> str:
    """Return the first non-empty value whose key matches `key_pattern`, or ""."""
    for line in lines:
        if line.value and key_pattern.fullmatch(line.key):
            return line.value
    return ""


def _split_paragraphs(lines: list[ReplyLine]) -> Iterator[list[ReplyLine]]:
    for is_blank, paragraph in groupby(lines, BLANK_LINE.__eq__):
        if not is_blank:
            yield list(paragraph)


def _select_by_prefix(lines: list[ReplyLine]) -> list[ReplyLine]:
    """Layout 1: keys with a prefix, such as `Registrant Country: DE`, as ICANN prescribes."""
    registrant_lines = []
    for line in lines:
        if match := _REGISTRANT_PREFIX_KEY.fullmatch(line.key):
            key_without_prefix = match[1] or "name"
            registrant_lines.append(ReplyLine(key_without_prefix, line.value))
    return registrant_lines


def _select_by_handle(lines: list[ReplyLine]) -> list[ReplyLine]:
    """Layout 2: `holder-c: AB12` refers to the paragraph that has `nic-hdl: AB12`."""
    handle = _find_value(lines, _HANDLE_REFERENCE_KEY)
    if not handle:
        return []
    for paragraph in _split_paragraphs(lines):
        if any(line.value == handle and _HANDLE_DEFINITION_KEY.fullmatch(line.key) for line in paragraph):
            return paragraph
    return []


def _select_by_heading(lines: list[ReplyLine]) -> list[ReplyLine]:
    """Layout 3: a heading such as `Registrant:` above the lines of an address."""
    section: list[ReplyLine] = []
    for index, line in enumerate(lines):
        is_organization_field = bool(line.value) and line.key.startswith("organi")
        if is_organization_field or not _REGISTRANT_HEADING_KEY.fullmatch(line.key):
            continue
        start = index + 1
        following_lines = lines[start : start + _MAX_SECTION_LINES]
        if not line.value and following_lines[:1] == [BLANK_LINE]:
            following_lines = following_lines[1:]
        section += takewhile(_is_in_section, following_lines)
        if len(section) > 1:
            break
    return section


def _select_domain_paragraph(lines: list[ReplyLine]) -> list[ReplyLine]:
    """Layout 4: `country:` or `descr:` in the paragraph of the domain, before any other contact."""
    for paragraph in _split_paragraphs(lines):
        if _find_value(paragraph, _DOMAIN_KEY):
            return [line for line in takewhile(_is_in_section, paragraph) if line.key]
    return []


def _is_in_section(line: ReplyLine) -> bool:
    """Return False for a blank line or the start of another role, which end the registrant's section."""
    if line == BLANK_LINE:
        return False
    key = line.key or _normalize_key(line.value)
    return not _OTHER_ROLE_KEY.match(key)


def _parse_contact(lines: list[ReplyLine]) -> Contact:
    names = [line.value for line in lines if _NAME_KEY.fullmatch(line.key)]
    address = [line.value for line in lines if line.value and _ADDRESS_KEY.fullmatch(line.key)]
    return Contact(names or address[:2], address, _find_value(lines, _COUNTRY_KEY))
