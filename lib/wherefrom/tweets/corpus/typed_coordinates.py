"""Parse the coordinates that a user has typed into a profile.

An unambiguous pair is a signal of its own, and every pair is removed from the text that a method reads.
The patterns are valid in Spark (Java) and, through `convert_to_re2`, in Arrow.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.geo.sphere import Floats, mask_invalid_points
from wherefrom.tweets.corpus.rules import convert_to_re2

PROFILE_TEXT_FIELDS = ("location", "description")
DASHES = "−–"
PLAIN_PAIR_PATTERN = r"(?:^|[^\w.,-]|\D[.,])(?<lat>-?\d\d?\.\d{3,})\s*[,;/ ]\s*(?<lon>-?\d{1,3}\.\d{3,})"
# Compass letters, longitude labeled first, and numbers with a dot as the thousands separator.
AMBIGUOUS_PAIR_PATTERN = (
    r"\b[NSEW][ :]*\d+\.\d{3}|\d\.\d{3,}[° ]*[NSEW]\b|(?i:\blo?ng?\b.*\blat\b)|\.\d\d0\s*/\s*\d+\.\d\d0\b"
)
_NUMBER = r"[-−–+]?\d{1,3}[.,]\d{3,}"
ANY_PAIR_PATTERN = rf"(?:\p{{L}}{{1,12}}: ?)?{_NUMBER}(?:°? ?[NSEW])?[\s,;/°]+(?:\p{{L}}{{1,9}}[ :.]*)?{_NUMBER}"
# Every pair has this. It is far faster to search for, and hardly any profile has it.
DECIMAL_PATTERN = r"[.,]\d{3}"


def parse_typed_coordinates(locations: pa.Array) -> Floats:
    """Return the latitude and longitude in each location, or NaN, with shape (n_users, 2).

    Args:
        locations: The profiles' `location`, of shape (n_users,).
    """
    locations = pc.replace_substring_regex(locations, f"[{DASHES}]", "-")
    is_ambiguous = pc.match_substring_regex(locations, AMBIGUOUS_PAIR_PATTERN)
    plain_locations = pc.if_else(is_ambiguous, None, locations)
    groups = pc.extract_regex(plain_locations, convert_to_re2(PLAIN_PAIR_PATTERN)).flatten()
    axes = [group.cast(pa.float64()).to_numpy(zero_copy_only=False) for group in groups]
    return mask_invalid_points(np.column_stack(axes))
