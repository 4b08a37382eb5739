"""The nesting depth of JSON text."""

import json

from hypothesis import given
from hypothesis import strategies as st

from wherefrom.runtime.readers.json_decoding import _measure_depth

TEXTS = st.text('[]{}"\\é', max_size=6)
VALUES = st.recursive(TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3))


def compute_depth(value):
    children = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(compute_depth, children), default=0) if isinstance(children, list) else 0


@given(VALUES)
def test_measure_depth_ignores_brackets_in_strings(value):
    assert _measure_depth(json.dumps({"a": value}).encode()) == compute_depth(value) + 1
