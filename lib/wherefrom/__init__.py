"""Geotag text: predict coordinates for the authors of posts, and a country for web pages.

Each name is imported on first access, so that the command line starts quickly, and `locate_users` and
`locate_pages` never load Spark.
"""

from typing import TYPE_CHECKING

from wherefrom.runtime.lazy_exports import make_lazy_getattr

if TYPE_CHECKING:
    from wherefrom import pages, tweets
    from wherefrom.pages.local import locate_pages
    from wherefrom.runtime.errors import UserError
    from wherefrom.runtime.record_counts import Tally
    from wherefrom.runtime.settings import load_settings
    from wherefrom.runtime.workspace import Workspace
    from wherefrom.tweets.local import locate_users

__version__ = "0.3.0"
__all__ = ["Tally", "UserError", "Workspace", "load_settings", "locate_pages", "locate_users", "pages", "tweets"]

_SUBMODULE_BY_NAME = {
    "Tally": "runtime.record_counts",
    "UserError": "runtime.errors",
    "Workspace": "runtime.workspace",
    "load_settings": "runtime.settings",
    "locate_pages": "pages.local",
    "locate_users": "tweets.local",
    "pages": "pages",
    "tweets": "tweets",
}
__getattr__ = make_lazy_getattr(__name__, _SUBMODULE_BY_NAME)
