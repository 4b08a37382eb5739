"""RFC 9309 section 2.2.4: other records must not affect how groups are parsed."""

import pytest

from wherefrom.pages.crawl.robots import RobotsRules


@pytest.mark.parametrize("agent", ["wherefrom", "*"])
@pytest.mark.parametrize(
    "record", ["Crawl-delay: 5", "Request-rate: 1/5", "Content-Signal: search=yes", "Allow-training: no", "Sitemap: /s"]
)
def test_robots_other_records_do_not_end_group(agent, record):
    rules = RobotsRules(f"User-agent: {agent}\n{record}\n\nUser-agent: other\nDisallow: /private")
    assert not rules.can_fetch("https://a.example/private")
    assert rules.can_fetch("https://a.example/public")


@pytest.mark.parametrize("rule", ["Disallow:", "Allow: /", "Dissallow: /a", "disallow /a"])
def test_robots_rule_ends_user_agent_list(rule):
    rules = RobotsRules(f"User-agent: *\n{rule}\nUser-agent: other\nDisallow: /")
    assert rules.can_fetch("https://a.example/public")


def test_crawl_delay_applies_to_preceding_user_agents():
    text = "User-agent: *\nNoindex: /a\nUser-agent: a\nCrawl-delay: 2\nUser-agent: b\nCrawl-delay: 600\nDisallow: /b"
    assert RobotsRules(text).crawl_delay == 2
