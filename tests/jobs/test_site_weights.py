"""`pages predict --per site --weight` takes a column with one value for each site, and no other."""

import pandas as pd
import pytest

pytestmark = pytest.mark.slow

PAGES = pd.DataFrame(
    {"url": ["http://a.de/", "http://a.de/b", "http://c.fr/"], "tokens": [10, 500, 7], "visits": [30, 30, 12]}
)


@pytest.mark.parametrize(("extension", "shares_evidence"), [("parquet", "true"), ("csv", "true"), ("csv", "false")])
def test_weight_of_a_page_is_rejected(command, tmp_path, extension, shares_evidence):
    path = tmp_path / f"pages.{extension}"
    getattr(PAGES, f"to_{extension}")(path, index=False)
    options = ["--per", "site", "--weight", "tokens", "--set", f"pages.share_within_site={shares_evidence}"]
    result = command("pages", "predict", path, *options, "--output", tmp_path / "out")
    assert result.code == 2
    assert "tokens differs between the pages of a.de" in result.stderr


def test_weight_of_a_site_counts_once(command, tmp_path):
    path = tmp_path / "pages.parquet"
    PAGES.to_parquet(path)
    result = command("pages", "predict", path, "--per", "site", "--weight", "visits", "--output", tmp_path / "out")
    assert result.code == 0, result.stderr
    assert pd.read_csv(tmp_path / "out/_totals.csv").expected.sum() == pytest.approx(42, abs=0.01)
