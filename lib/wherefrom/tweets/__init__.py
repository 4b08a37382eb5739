"""Locate the authors of posts. The names of `tweets.api` are exported lazily, so Spark is imported on first use."""

from typing import TYPE_CHECKING

from wherefrom.runtime.lazy_exports import make_lazy_getattr

if TYPE_CHECKING:
    from wherefrom.tweets.api import Model, builtin, fit, load, read, tune

__all__ = ["Model", "builtin", "fit", "load", "read", "tune"]
__getattr__ = make_lazy_getattr(__name__, dict.fromkeys(__all__, "api"))
