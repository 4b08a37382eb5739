"""Extract a user's id or handle from the forms in which it is copied and pasted."""

import re

_PROFILE_URL = re.compile(
    r"(?:https?://)?(?:\w+\.)?"
    r"(?:(?:x|twitter)\.com/(?:i/user/|intent/\w+\?\w+=|#!/)?|bsky\.app/profile/|(reddit)\.com/u(?:ser)?/)@?([^/?&#]+).*",
    re.I,
)
_MASTODON_URL = re.compile(r"https?://([^/]+)/(?:@|users/)([\w.-]+)(?:@([\w.-]+))?(?:[/?#].*)?")
_FLOAT_ID = re.compile(r"^(\d+)\.0+$")


def parse_user_name(text: str) -> str:
    """Return the id or handle in `text`, without a profile's URL, a leading @, or the `.0` of a float id."""
    text = text.strip()
    if url_match := _PROFILE_URL.fullmatch(text):
        is_reddit, username = url_match.groups()
        return f"u/{username}" if is_reddit else username
    if url_match := _MASTODON_URL.fullmatch(text):
        url_host, username, home_server = url_match.groups()
        return f"{username}@{home_server or url_host}"
    return _FLOAT_ID.sub(r"\1", text.lstrip("@/"))
