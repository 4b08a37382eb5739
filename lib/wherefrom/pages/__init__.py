"""The country of web pages. The names of `pages.api` are exported lazily, so that importing this needs no Spark."""

from typing import TYPE_CHECKING

from wherefrom.runtime.lazy_exports import make_lazy_getattr

if TYPE_CHECKING:
    from wherefrom.pages.api import (
        Network,
        PageModel,
        Task,
        builtin,
        count,
        cross_validate,
        fit,
        load,
        read,
        read_known,
    )

__all__ = ["Network", "PageModel", "Task", "builtin", "count", "cross_validate", "fit", "load", "read", "read_known"]
__getattr__ = make_lazy_getattr(__name__, dict.fromkeys(__all__, "api"))
