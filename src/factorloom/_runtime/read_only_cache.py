"""Using compiled code from a read-only folder, such as one in a container image.

Numba by itself skips any cache folder that it cannot write to.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import InTreeCacheLocator, UserProvidedCacheLocator

_DEFAULT_LOCATORS = (
    "UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator,ZipCacheLocator"
)


class FilledCacheLocator:
    """Chooses the preferred cache folder if it already holds a function's code, writable or not."""

    @staticmethod
    def from_function(function: Any, source: str) -> Any:
        locator_type = UserProvidedCacheLocator if numba.config.CACHE_DIR else InTreeCacheLocator
        locator = locator_type(function, source)
        name = f"{Path(source).stem}.{function.__qualname__}-{locator.get_disambiguator()}"
        index_files = Path(locator.get_cache_path()).glob(f"{name}.*.nbi")
        return locator if any(index_files) else None


@contextlib.contextmanager
def filled_caches_first() -> Iterator[None]:
    """Make functions that are decorated inside the block try `FilledCacheLocator` first.

    A user's own NUMBA_CACHE_LOCATOR_CLASSES takes precedence.
    """
    configured = numba.config.CACHE_LOCATOR_CLASSES
    ours_first = f"{__name__}.{FilledCacheLocator.__name__},{_DEFAULT_LOCATORS}"
    numba.config.CACHE_LOCATOR_CLASSES = configured or ours_first
    try:
        yield
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = configured
