"""Finding toponyms in text."""

import pytest

from wherefrom.geo.gazetteer import load_gazetteer
from wherefrom.geo.words import Words


def find_toponyms(*texts):
    """Return the text index, the matched text and the country of the most populous candidate, for each match."""
    gazetteer = load_gazetteer()
    matches = gazetteer.find_names(Words.from_texts(texts))
    spans = map(matches.words.get_span_text, matches.start_word, matches.stop_word)
    top_places = gazetteer.candidate_place[gazetteer.candidate_offsets[matches.name_index]]
    return list(zip(matches.text_index, spans, gazetteer.places.country[top_places], strict=True))


@pytest.mark.parametrize(
    ("name", "country"),
    [
        ("SAO PAULO", "BR"),
        ("İstanbul", "TR"),
        ("NewYorkCity", "US"),
        ("New York City", "US"),
        ("München", "DE"),
        ("Deutschland", "DE"),
        ("Texas", "US"),
        ("Bayern", "DE"),
        ("Бавария", "DE"),
        ("神奈川", "JP"),
        ("الرياض", "SA"),
        ("서울", "KR"),
        ("🇧🇷", "BR"),
    ],
)
def test_find_names_matches_whole_name_in_any_spelling(name, country):
    assert find_toponyms(f"xqz #{name}!") == [(0, name, country)]


def test_find_names_matches_in_unspaced_script():
    assert (0, "札幌", "JP") in find_toponyms("今日は札幌にいます")


def test_find_names_respects_text_and_word_boundaries():
    assert find_toponyms("xqz Buenos", "", "Aires xqzlondon", "Nairobi")[-1] == (3, "Nairobi", "KE")
    assert "AR" not in [country for *_, country in find_toponyms("xqz Buenos", "Aires")]
    for text in ("xqzlondon", "I'm", ""):
        assert find_toponyms(text) == []
    assert find_toponyms() == []
