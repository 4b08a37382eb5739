"""The rewriting of parameter names in messages as command-line flags."""

import pytest

from wherefrom.jobs.flags import replace_parameters_with_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Leave out `min_confidence`, or `explain=True`.", "Leave out --min-confidence, or --explain."),
        ('Use `per="site"`.', "Use --per site."),
        ("Try `tweets.clusters=5`.", "Try --set tweets.clusters=5."),
        ("Give `input.encoding=cp1252` or `input.columns`.", "Give --encoding cp1252 or --columns."),
        ("Run `pages whois`, with `scratch`.", "Run `pages whois`, with `scratch`."),
    ],
)
def test_message_parameters_are_replaced_with_flags(message, expected):
    assert replace_parameters_with_flags(message) == expected
