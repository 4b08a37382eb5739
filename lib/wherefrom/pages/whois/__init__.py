"""Look up the registrant country of domains and IP addresses, by RDAP and WHOIS."""
