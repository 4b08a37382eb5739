"""The network layer that the crawler and WHOIS share: connections, URLs, rate limits and the journal."""
