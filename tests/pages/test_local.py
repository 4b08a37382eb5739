"""`locate_pages`: the built-in model on a table in memory."""

import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

from wherefrom.pages.local import locate_pages
from wherefrom.runtime.errors import UserError

NEUTRAL_ENGLISH = "It was a long day, and there was little to tell of it."
FINNISH = "Yhdistyksemme kokoontuu joka tiistai vanhalla kaupungintalolla."


def test_locate_pages_preserves_rows_and_is_batch_independent():
    frame = pd.DataFrame({"URL": ["a.com", "no url", "b.com", "c.at"], "text": [FINNISH, "", None, 5]}, [9, 9, 2, 1])
    predictions = locate_pages(frame, min_confidence=0.8, explain=True)
    assert predictions.country.to_list() == ["FI", None, None, "AT"]
    assert predictions.index.equals(frame.index)
    assert predictions.confidence.isna().to_list() == [False, True, False, False]
    assert predictions.explanation.iloc[0] == "written in fi"
    single_prediction = locate_pages(pa.table({"url": ["a.com"], "text": [FINNISH]}))
    assert single_prediction["confidence"].to_pylist() == [predictions.confidence.iloc[0]]
    assert len(locate_pages(frame[:0])) == 0
    with pytest.raises(UserError, match="no column url"):
        locate_pages(frame[["text"]])


def test_blogspot_country_redirect_is_ignored():
    urls = ["ann.blogspot.de", "ann.blogspot.com"]
    predictions = locate_pages(pd.DataFrame({"url": urls, "text": NEUTRAL_ENGLISH}))
    assert predictions.country.to_list() == ["US", "US"]
    assert predictions.confidence[0] == predictions.confidence[1]


def test_global_platform_tld_is_ignored():
    urls = ["linktr.ee/ann", "telegra.ph/a", "ameblo.jp/ann", "a.ee"]
    predictions = locate_pages(pd.DataFrame({"url": urls, "text": NEUTRAL_ENGLISH}))
    assert predictions.country.to_list() == ["US", "US", "JP", "EE"]


def test_language_column_accepts_each_code_format():
    predictions = locate_pages(pd.DataFrame({"url": "a.com", "language": ["fi", "fi-FI", "fin_Latn"]}))
    assert predictions.country.to_list() == ["FI"] * 3


def test_min_confidence_rejects_percentage():
    with pytest.raises(UserError, match="from 0 to 1"):
        locate_pages(pd.DataFrame({"url": ["a.de"]}), min_confidence=80)


def test_locate_pages_does_not_import_spark():
    program = (
        "import sys; import wherefrom.pages.local, wherefrom.pages.features.clues; sys.exit('pyspark' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_lang_column_beside_text_does_not_select_markup_view():
    texts = pd.DataFrame({"url": "a.com", "text": [NEUTRAL_ENGLISH, f"{NEUTRAL_ENGLISH} We met in Leeds."]})
    expected = locate_pages(texts)
    pd.testing.assert_frame_equal(locate_pages(texts.assign(lang="en")), expected)
    assert locate_pages(texts.assign(lang="en-NZ")).confidence[0] < expected.confidence[0]


def test_english_page_under_eu_is_european():
    predictions = locate_pages(pd.DataFrame({"url": ["a.eu"], "text": NEUTRAL_ENGLISH}))
    assert predictions.country[0] in "DE FR IT NL BE IE ES SE".split()
