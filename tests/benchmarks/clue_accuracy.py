"""The table of clues in docs/page-methods.md: .venv/bin/python tests/benchmarks/clue_accuracy.py

A clue is correct if its countries include that of the page's national TLD.
"""

import pandas as pd
from measuring import DATA

from wherefrom.jobs.rebuild import page_data
from wherefrom.pages.features.clues import extract_clue_columns
from wherefrom.pages.features.parsing import parse_page
from wherefrom.pages.tlds import get_national_tlds

CLUE_KINDS = ["legal_id", "company", "own_contact", "own_name", "country"]


def iter_national_pages():
    """Yield each real page under a national TLD, with that TLD's country."""
    country_by_tld = get_national_tlds()
    for iter_pages in (page_data.iter_open_web_pages, page_data.iter_news_pages, page_data.iter_hplt_pages):
        for url, html, text, _ in iter_pages(DATA / "pages"):
            page = parse_page(url, html, text=text)
            if country := country_by_tld.get(page.host.effective_tld):
                yield page, country


def measure_clues():
    page_rows = []
    clue_rows = []
    for page_index, (page, country) in enumerate(iter_national_pages()):
        content = "HTML" if page.has_markup else "text"
        page_rows.append(content)
        for clue in extract_clue_columns(page)["clues"]:
            kind, countries, *_ = clue.split(":")
            if kind in CLUE_KINDS:
                clue_rows.append((kind, content, page_index, country in countries.split()))
    page_counts = pd.Series(page_rows).value_counts()
    clues = pd.DataFrame(clue_rows, columns=["kind", "content", "page_index", "is_correct"])
    groups = clues.groupby(["kind", "content"])
    page_shares = groups.page_index.nunique().div(page_counts, level="content")
    print(page_counts.to_dict())
    print(pd.DataFrame({"pages with one": page_shares, "correct": groups.is_correct.mean()}).round(2).to_string())


if __name__ == "__main__":
    measure_clues()
