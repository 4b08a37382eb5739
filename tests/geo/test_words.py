"""The hash keys of words and names."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from wherefrom.geo.words import Words, hash_names


def test_name_hash_ignores_case_accents_and_spaces_but_not_letter_order():
    keys = hash_names(["São Paulo", "SAOPAULO", "sa\u0303o-paulo", "Sao Paolo", "Paulo Sao", "?!"]).tolist()
    assert keys[0] == keys[1] == keys[2]
    assert len({keys[0], keys[3], keys[4]}) == 3
    assert keys[5] == 0


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(max_size=12), max_size=5))
def test_word_hash_does_not_depend_on_surrounding_text(texts):
    words = Words.from_texts(texts)
    indices = np.arange(len(words))
    word_texts = [words.get_span_text(index, index + 1) for index in indices]
    assert all(word in texts[index] for word, index in zip(word_texts, words.text_index, strict=True))
    assert words.hash_spans(indices, indices + 1).tolist() == hash_names(word_texts).tolist()
