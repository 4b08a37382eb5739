"""Decide which IP addresses are on the public internet."""

from ipaddress import IPv4Address, ip_address, ip_network

_NAT64_NETWORK = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST_NETWORK = ip_network("2000::/3")
# Networks that `is_global` accepts in some or all versions of Python.
_NON_PUBLIC_NETWORKS = [
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("168.63.129.16/32"),  # on Azure, the host of the virtual machine
    ip_network("224.0.0.0/4"),  # multicast
    ip_network("2001::/23"),  # protocol assignments, including Teredo
    ip_network("2002::/16"),  # 6to4, which can embed any IPv4 address
    ip_network("3fff::/20"),  # documentation
]


def is_public_address(text: str) -> bool:
    """Return whether `text` is a valid, globally routable unicast IP address."""
    try:
        address = ip_address(text)
    except ValueError:
        return False
    if address in _NAT64_NETWORK:
        address = IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_UNICAST_NETWORK:
        return False
    return address.is_global and not any(address in network for network in _NON_PUBLIC_NETWORKS)
