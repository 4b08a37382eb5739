"""Detect the label by which a Bluesky account opts out of being shown to logged-out users."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.tweets.readers.post_format import JsonObject

_OPT_OUT_LABEL = "!no-unauthenticated"
_SERIALIZED_LABEL = re.compile(r"\{[^{}]*+\}")
_SERIALIZED_FIELD = re.compile(r"""["'](val|src|neg|cts)["']: ?["']?([^"',}]*)""")


def has_opt_out_label(labels: list[JsonObject] | JsonObject | None, did: str | None) -> bool:
    """Return whether an account has applied the opt-out label, and has not negated it since.

    Args:
        labels: A view's list of labels, or a record's self-labels, which are under `values` and have no `src`.
        did: The account's DID. Labels from any other source are ignored.
    """
    if not labels:
        return False
    entries = (labels.get("values") or []) if isinstance(labels, dict) else labels
    self_labels = [label for label in entries if label.get("val") == _OPT_OUT_LABEL and label.get("src") in (None, did)]
    history = [(str(label.get("cts") or ""), bool(label.get("neg"))) for label in self_labels]
    if not history:
        return False
    _, is_negated = max(history)
    return not is_negated


def find_opted_out_dids(value: JsonObject | list) -> Iterator[str | None]:
    """Yield the DID of each opted-out profile at any depth of `value`, including quoted and replied-to authors."""
    if isinstance(value, dict) and value.get("did") and has_opt_out_label(value.get("labels"), value["did"]):
        yield value["did"]
    children = value.values() if isinstance(value, dict) else value
    for child in children:
        if child and isinstance(child, dict | list):
            yield from find_opted_out_dids(child)


def match_opt_out_labels(serialized_labels: pa.Array, dids: pa.Array) -> pa.Array:
    """Return `has_opt_out_label` for each row of a table, with shape (n_rows,).

    Args:
        serialized_labels: Each row's labels as JSON or as a Python repr, of shape (n_rows,).
        dids: Each row's author, of shape (n_rows,).
    """
    is_candidate = pc.match_substring(serialized_labels, _OPT_OUT_LABEL).fill_null(False)
    candidate_labels = map(_parse_labels, serialized_labels.filter(is_candidate).to_pylist())
    candidate_dids = dids.filter(is_candidate).to_pylist()
    matches = list(map(has_opt_out_label, candidate_labels, candidate_dids))
    return pc.replace_with_mask(is_candidate, is_candidate, pa.array(matches, pa.bool_()))


def _parse_labels(serialized: str) -> list[JsonObject]:
    """Return the labels in a value that contains `_OPT_OUT_LABEL`, as objects or as a plain string."""
    labels = [dict(_SERIALIZED_FIELD.findall(label)) for label in _SERIALIZED_LABEL.findall(serialized)]
    if not labels:
        return [{"val": _OPT_OUT_LABEL}]
    return [label | {"neg": label.get("neg") in ("true", "True")} for label in labels]
