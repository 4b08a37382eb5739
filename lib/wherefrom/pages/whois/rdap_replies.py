"""Parse RDAP replies (RFC 9083)."""

from typing import Any

from whoisit.parser import find_link, parse_links, parse_vcard

from wherefrom.geo.countries import parse_country_code
from wherefrom.pages.whois.registrant import Contact, RegistryResult, WhoisStatus, resolve_registrant_country

JsonObject = dict[str, Any]


def read_domain(reply: JsonObject, domain: str) -> RegistryResult:
    """Return the registrant's country in `reply`, the RDAP object of `domain`, or else a referral to the registrar."""
    if reply.get("objectClassName") != "domain":
        return RegistryResult(WhoisStatus.FAILED)
    registrar_fields = parse_vcard(_find_vcard(reply, "registrar")) or {}
    registrant = _parse_contact(_find_vcard(reply, "registrant"))
    result = resolve_registrant_country(registrant, registrar_fields.get("name", ""), domain)
    if result.status in (WhoisStatus.FOUND, WhoisStatus.PROXY):
        return result
    status = WhoisStatus.REDACTED if reply.get("redacted") else result.status  # RFC 9537
    links = parse_links(reply.get("links", []))
    return RegistryResult(status, referral=find_link(links, ("related",)) or None)


def read_network(reply: JsonObject) -> RegistryResult:
    """Return the country in `reply`, the RDAP object of an IP network, or else that of its registrant."""
    if reply.get("objectClassName") != "ip network":
        return RegistryResult(WhoisStatus.FAILED)
    if country := parse_country_code(reply.get("country")):
        return RegistryResult(WhoisStatus.FOUND, country)
    registrant = _parse_contact(_find_vcard(reply, "registrant"))
    # The names are removed so that the check for a domain's privacy service does not apply.
    return resolve_registrant_country(registrant._replace(names=()), registrar="", domain="")


def _find_vcard(reply: JsonObject, role: str) -> list[Any]:
    """Return the jCard of the first entity that has `role`, or an empty jCard."""
    for entity in reply.get("entities") or ():
        roles = entity.get("roles") or ()
        if role in roles and entity.get("vcardArray"):
            return entity["vcardArray"]
    return ["vcard", []]


def _parse_contact(vcard: list[Any]) -> Contact:
    fields = parse_vcard(vcard) or {}
    address = fields.get("address", {})
    return Contact(
        names=[fields.get("name", ""), fields.get("organisation", ""), fields.get("person", "")],
        address=address.get("label", "").splitlines(),
        country=_find_country_parameter(vcard) or address.get("country", ""),
    )


def _find_country_parameter(vcard: list[Any]) -> str | None:
    """Return the `cc` parameter of an address (RFC 8605), which gTLD registrars use and whoisit drops."""
    for vcard_property in vcard[1]:
        if vcard_property[0] == "adr":
            parameters = vcard_property[1]
            if parameters.get("cc"):
                return parameters["cc"]
    return None
