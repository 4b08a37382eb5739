"""The terms of a page, as hashes: its words, the sites that it links to, and the networks of its servers."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wherefrom.pages.features.clues.vocabulary import get_word_spellings
from wherefrom.pages.features.clues.words import sort_unique

Integers = NDArray[np.integer]

NETWORK_TERM_BIT = 1 << 31  # set in the hashes of link targets and address prefixes, and never in those of words


def extract_distinct_terms(pages: pa.Table) -> tuple[Integers, Integers]:
    """Return the row index and the hash of each distinct term of each of `pages`."""
    network_columns = zip(pages["links"].to_pylist(), pages["addresses"].to_pylist(), strict=True)
    network_terms = []
    for row_index, (links, addresses) in enumerate(network_columns):
        network_terms += [(row_index, _hash_network_term(term)) for term in _list_network_terms(links, addresses)]
    network_rows, network_hashes = np.array(network_terms, np.int64).reshape(-1, 2).T
    words = pages["words"].combine_chunks()
    row_indices = np.append(words.value_parent_indices(), network_rows)
    hashes = np.append(words.flatten(), network_hashes)
    distinct_pairs = sort_unique(row_indices << 32 | hashes)
    return distinct_pairs >> 32, distinct_pairs & 0xFFFFFFFF


def get_term_names(page: pa.Table, hashes: Sequence[int]) -> list[str]:
    """Return the text of each of `hashes`, which are terms of the single row `page`, omitting the unknown ones."""
    (row,) = page.select(["links", "addresses", "clues"]).to_pylist()
    network_terms = {_hash_network_term(term): term for term in _list_network_terms(row["links"], row["addresses"])}
    words = get_word_spellings(hashes, [clue for clue, _ in row["clues"] or ()])
    names = [network_terms.get(term_hash, word) for term_hash, word in zip(hashes, words, strict=True)]
    return list(filter(None, names))


def _list_network_terms(links: list[str] | None, addresses: list[str] | None) -> list[str]:
    return [*(links or ()), *map(_get_address_prefix, addresses or ())]


def _hash_network_term(term: str) -> int:
    return crc32(term.encode()) | NETWORK_TERM_BIT


def _get_address_prefix(address: str) -> str:
    """Return the /16 of an IPv4 address or the /32 of an IPv6 one, which mostly belongs to one hosting provider."""
    fields = address.replace(":", ".").split(".")
    return ".".join(fields[:2]) + ".*"
