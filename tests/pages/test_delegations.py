"""The address blocks in the delegation files of the regional registries."""

import gzip
import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherefrom.pages.lookups.addresses import Delegations, parse_delegation_line
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.storage.sources import Source


def test_delegations_contain_both_ends_of_real_blocks(data):
    path = data / "network/delegated-afrinic-extended.gz"
    delegations = Delegations.read([Source.from_local_path(path)])
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    rows = [line.split("|") for line in lines]
    allocations = [row for row in rows if len(row) > 6 and row[2].startswith("ipv") and row[6] == "allocated"]
    assert len(allocations) > 3000
    for _, country, resource_type, first_address, size, *_ in allocations[::20]:
        if resource_type == "ipv4":
            last_address = ipaddress.ip_address(first_address) + int(size) - 1
        else:
            last_address = ipaddress.ip_network(f"{first_address}/{size}")[-1]
        assert delegations.look_up_country(first_address) == country
        assert delegations.look_up_country(str(last_address)) == country
    assert delegations.look_up_country("8.8.8.8") is None
    assert delegations.look_up_country("::1") is None


@given(st.ip_addresses(), st.data(), st.sampled_from(["NA", "za"]), st.sampled_from(["allocated", "ASSIGNED"]))
def test_delegated_block_contains_exactly_its_addresses(address, data, country, status):
    prefix_length = data.draw(st.integers(1, address.max_prefixlen))
    network = ipaddress.ip_network((address, prefix_length), strict=False)
    size = network.num_addresses if network.version == 4 else network.prefixlen
    fields = ["afrinic", country, f"ipv{network.version}", str(network[0]), str(size), "20200101", status]
    block = parse_delegation_line("|".join(fields))
    delegations = Delegations([block.start], [block.end], [block.country])
    first_number = int(network[0])
    last_number = int(network[-1])
    for number in (first_number - 1, first_number, int(address), last_number, last_number + 1):
        if 0 <= number < 2**address.max_prefixlen:
            query = type(address)(number)
            expected = country.upper() if query in network else None
            assert delegations.look_up_country(str(query)) == expected

    invalid_index = data.draw(st.sampled_from([1, 2, 3, 4, 6]))
    fields[invalid_index] = data.draw(st.sampled_from(["", "*", "-1", "asn", "reserved"]))
    assert parse_delegation_line("|".join(fields)) is None


def test_delegations_reject_file_without_blocks(tmp_path):
    path = tmp_path / "invalid"
    path.write_text("hello")
    with pytest.raises(UserError, match="no address blocks"):
        Delegations.read([Source.from_local_path(path)])
