"""The country of an IP address, from a GeoIP database or the delegation files of the regional registries (RIRs)."""

import ipaddress
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple, Self

import maxminddb

from wherefrom.geo.countries import COUNTRY_BY_CODE, parse_country_code
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.archives import iter_archive_members
from wherefrom.runtime.readers.lines import iter_text_lines
from wherefrom.runtime.record_counts import Tally
from wherefrom.runtime.storage.sources import Source

CountryLookup = Callable[[str], str | None]  # from an IP address to its country code

_MAX_PROBED_RECORDS = 10_000  # that are searched for a country, to validate a database
# geoip2 has one method for each edition, which it detects as a substring of `database_type`.
_GEOIP2_METHOD_BY_EDITION = {"Enterprise": "enterprise", "City": "city", "Country": "country"}
_IPV4_ADDRESS_COUNT = 1 << 32
_IPV6_BITS = 128
_IPV6_OFFSET = 1 << _IPV6_BITS  # added to each IPv6 address, so that both versions sort in one list


def find_majority_country(countries: Iterable[str | None]) -> str:
    """Return the most frequent of `countries`, the alphabetically first on a tie, or "" if all are None."""
    counts = Counter(sorted(filter(None, countries)))
    if not counts:
        return ""
    [(country, _)] = counts.most_common(1)
    return country


@cache
def open_geoip(path: str) -> CountryLookup:
    """Return a function that looks up an address in a GeoIP database.

    A database reader cannot be pickled, so each worker calls this itself.

    Args:
        path: The local path of an .mmdb file.

    Raises:
        UserError: The file is not a MaxMind database, or has no countries.
    """
    try:
        reader = maxminddb.open_database(path)
        records = (record for _, record in islice(reader, _MAX_PROBED_RECORDS))
        sample_record = next(filter(_get_record_country, records), None)
    except maxminddb.InvalidDatabaseError as error:
        raise UserError(f"{path} is not a MaxMind database. Set `geoip` to an uncompressed .mmdb file.") from error
    database_type = reader.metadata().database_type
    if sample_record is None:
        raise UserError(
            f"{path} ({database_type}) has no country for any address. Set `geoip` to a country or city database."
        )
    method_names = [name for edition, name in _GEOIP2_METHOD_BY_EDITION.items() if edition in database_type]
    has_maxmind_type = database_type.startswith(("GeoIP", "GeoLite"))
    # A repackaged database can keep MaxMind's `database_type` with flat records, which geoip2 cannot read.
    if method_names and has_maxmind_type and _has_nested_country(sample_record):
        reader.close()
        return _open_maxmind_database(path, method_names[0])

    def get_country(address: str) -> str | None:
        try:
            return _get_record_country(reader.get(address))
        except ValueError:  # an IPv6 address in an IPv4 database
            return None

    return get_country


def _open_maxmind_database(path: str, method_name: str) -> CountryLookup:
    import geoip2.database
    import geoip2.errors

    reader = geoip2.database.Reader(path)
    get_model = getattr(reader, method_name)

    def get_country(address: str) -> str | None:
        try:
            iso_code = get_model(address).country.iso_code
        except (geoip2.errors.AddressNotFoundError, ValueError):  # ValueError: IPv6 in an IPv4 database
            return None
        return parse_country_code(iso_code) if iso_code else None

    return get_country


def _has_nested_country(record: object) -> bool:
    return isinstance(record, dict) and isinstance(record.get("country"), dict)


def _get_record_country(record: object) -> str | None:
    """Return the country at `country.iso_code` (MaxMind, DB-IP), or at `country_code` or `country` (flat layouts)."""
    if not isinstance(record, dict):
        return None
    country = record.get("country_code") or record.get("country")
    if isinstance(country, dict):
        country = country.get("iso_code")
    return parse_country_code(country) if isinstance(country, str) else None


class AddressBlock(NamedTuple):
    """A range of addresses that a registry delegated.

    Attributes:
        start: The first address, as an integer. IPv6 addresses are offset by 2**128.
        end: The address after the last.
        country: The ISO code of the holder's country.
    """

    start: int
    end: int
    country: str


@dataclass(frozen=True)
class Delegations:
    """Address blocks, sorted for binary search. The registries' blocks do not overlap.

    Attributes:
        starts: `AddressBlock.start` of each block.
        ends: `AddressBlock.end` of each block.
        countries: `AddressBlock.country` of each block.
    """

    starts: list[int]
    ends: list[int]
    countries: list[str]

    @classmethod
    def read(cls, sources: Iterable[Source]) -> Self:
        """Return the blocks of the delegation files `sources`.

        Raises:
            UserError: A file is corrupt, or has no address blocks.
        """
        blocks = []
        for source in sources:
            blocks += _read_address_blocks(source)
        blocks.sort()
        starts, ends, countries = zip(*blocks, strict=True)
        return cls(list(starts), list(ends), list(countries))

    def look_up_country(self, address: str) -> str | None:
        """Return the country of the block that contains the IP address `address`, or None."""
        number = _parse_address_number(address)
        index = bisect_right(self.starts, number) - 1
        if index >= 0 and number < self.ends[index]:
            return self.countries[index]
        return None


def parse_delegation_line(line: str) -> AddressBlock | None:
    """Return the block that a line delegates to a country, or None for any other line.

    Args:
        line: A line such as `afrinic|ZA|ipv4|41.0.0.0|2097152|20071126|allocated`. The fifth field is the number
            of addresses for IPv4, and the prefix length for IPv6.
    """
    try:
        _, country, resource_type, first_address, size_text, _, status, *_ = line.strip().split("|")
        country = country.upper()
        is_delegated = status.lower() in ("allocated", "assigned")
        if resource_type not in ("ipv4", "ipv6") or country not in COUNTRY_BY_CODE or not is_delegated:
            return None
        start = _parse_address_number(first_address)
        size = int(size_text)
    except ValueError:
        return None
    is_ipv6 = resource_type == "ipv6"
    max_size = _IPV6_BITS if is_ipv6 else _IPV4_ADDRESS_COUNT
    if is_ipv6 != (start >= _IPV6_OFFSET) or not 0 < size <= max_size:
        return None
    address_count = 1 << (_IPV6_BITS - size) if is_ipv6 else size
    return AddressBlock(start, start + address_count, country)


def _read_address_blocks(source: Source) -> list[AddressBlock]:
    tally = Tally()
    blocks = []
    for name, stream in iter_archive_members(source, tally):
        for _, line in iter_text_lines(name, stream, "latin1", tally):
            block = parse_delegation_line(line)
            if block:
                blocks.append(block)
    if tally.corrupt_files or not blocks:
        cause = "is corrupt" if tally.corrupt_files else "has no address blocks"
        raise UserError(
            f"{source.name} {cause}. Set `rir` to complete files such as delegated-ripencc-extended-latest."
        )
    return blocks


def _parse_address_number(text: str) -> int:
    address = ipaddress.ip_address(text)
    offset = _IPV6_OFFSET if address.version == 6 else 0
    return int(address) + offset
