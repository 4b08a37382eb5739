"""The redaction of secrets in `_run.json`."""

import pytest

from wherefrom.jobs.run_record import redact_url_secrets


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://TOKEN@example.org", "https://example.org"),
        ("whois.bootstrap_url=https://example.org/TOKEN/rdap/", "whois.bootstrap_url=https://example.org/..."),
        ("http://ann:TO@KEN@example.org:81?key=TOKEN", "http://example.org:81/..."),
        ("bot (+HTTPS://example.org#TOKEN) 1.0", "bot (+HTTPS://example.org/...) 1.0"),
        ("sc://host:443/;token=TOKEN;use_ssl=true", "sc://host:443/..."),
        ("s3a://KEY:TO/KEN@bucket/a", "s3a://bucket/a"),
        ("ann:TOKEN@proxy:3128", "proxy:3128"),
        ("abfss://box@account.example/a?sv=1&sig=TOKEN", "abfss://box@account.example/a"),
        ("s3a://bucket/day=0?/a@b.csv", "s3a://bucket/day=0?/a@b.csv"),
        ("hdfs://node:9000/posts/a@b.csv", "hdfs://node:9000/posts/a@b.csv"),
    ],
)
def test_redact_url_secrets_removes_tokens(text, expected):
    assert redact_url_secrets(text) == expected
