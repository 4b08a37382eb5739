"""Joins of pages with the user's side files: GeoIP databases, RIR delegations, WHOIS tables, labels and known sites."""
