"""Derive the registrant's country from a contact, for both RDAP and WHOIS."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from wherefrom.geo.countries import parse_country_code


class WhoisStatus(StrEnum):
    """The values of the `status` column that `pages whois` writes."""

    FOUND = "found"
    REDACTED = "redacted"
    PROXY = "proxy"
    NO_COUNTRY = "no_country"
    NOT_FOUND = "not_found"
    NO_REGISTRY = "no_registry"
    FAILED = "failed"


class RegistryResult(NamedTuple):
    """The information in one reply.

    Attributes:
        status: Whether the reply gives a country, or why not.
        country: The country code, if the status is `FOUND`.
        referral: Another server or URL that may have more information.
    """

    status: WhoisStatus
    country: str | None = None
    referral: str | None = None


class Contact(NamedTuple):
    """The registrant's fields in a reply. They are evaluated and discarded, so that no personal data is stored.

    Attributes:
        names: The names of the person and the organization.
        address: The lines of the postal address.
        country: The value of the country field, or "".
    """

    names: Sequence[str] = ()
    address: Sequence[str] = ()
    country: str = ""


REDACTION_PATTERN = re.compile(
    r"redacted( for privacy)?|not disclosed|non-public|(data|privacy) protected$|(gdpr|statutory) mask", re.I
)
_PROXY_NAME_PATTERN = re.compile(
    r"privacy|proxy|whois|anonymi[sz]|dnstination|(identity|domain|id) ?(protect|shield|guard)|protected domain"
    r"|private (registration|registrant|by design|name services)|registration private|domain discreet|domain trustee",
    re.I,
)
# US states whose code or name is also that of a country.
_AMBIGUOUS_US_STATE_PATTERN = re.compile(
    "AL|AR|AZ|CA|CO|DE|GA|ID|IL|IN|KY|LA|MA|MD|ME|MN|MO|MS|MT|NC|NE|PA|SC|SD|TN|VA|Georgia|GEORGIA"
)
# The start of a parenthesis or of a translation into a non-Latin script.
_COUNTRY_SUFFIX_PATTERN = re.compile(r"\s*\(|\s+(?=[^\x00-\u024f])")


def resolve_registrant_country(contact: Contact, registrar: str, domain: str) -> RegistryResult:
    """Return the registrant's country, unless the contact is a proxy for the registrant.

    A reply that redacts the name and still publishes the country gives the real registrant's country.

    Args:
        contact: The registrant's fields.
        registrar: The registrar's name. A contact with the same name is a proxy.
        domain: The queried domain. A registrar is not a proxy for a domain that is named after it.
    """
    if any(_is_proxy_name(name, registrar, domain) for name in contact.names):
        return RegistryResult(WhoisStatus.PROXY)
    country = _parse_country(contact.country) if contact.country else _parse_address_country(contact.address)
    if country:
        return RegistryResult(WhoisStatus.FOUND, country)
    values = (*contact.names, *contact.address, contact.country)
    if any(map(REDACTION_PATTERN.search, values)):
        return RegistryResult(WhoisStatus.REDACTED)
    return RegistryResult(WhoisStatus.NO_COUNTRY)


def _is_proxy_name(name: str, registrar: str, domain: str) -> bool:
    unredacted_name = REDACTION_PATTERN.sub("", name)
    if _PROXY_NAME_PATTERN.search(unredacted_name):
        return True
    normalized_name = _normalize_name(name)
    if not normalized_name or normalized_name != _normalize_name(registrar):
        return False
    first_label = domain.partition(".")[0]
    return _normalize_name(first_label) not in normalized_name


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _parse_country(text: str) -> str | None:
    """Return the code for "DE", "Germany", "Germany (DE)" or "Egypt مصر". "N/A" is not Namibia."""
    if "/" in text:
        return None
    text_without_suffix = _COUNTRY_SUFFIX_PATTERN.split(text)[0]
    return parse_country_code(text) or parse_country_code(text_without_suffix)


def _parse_address_country(address: Sequence[str]) -> str | None:
    """Return the code of the country at the end of a free-form address, or None."""
    if not address:
        return None
    last_line = address[-1]
    leading_parts, _, last_part = last_line.rpartition(",")
    last_part = last_part.strip()
    if leading_parts and _AMBIGUOUS_US_STATE_PATTERN.fullmatch(last_part):
        return None
    return _parse_country(last_line) or _parse_country(last_part)
