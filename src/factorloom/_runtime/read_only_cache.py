"""Numba passes over a cache folder that it cannot write to, such as one in a container image. This reads it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import InTreeCacheLocator, UserProvidedCacheLocator

_USUAL = "UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator,ZipCacheLocator"


class FilledCacheLocator:
    """Finds the folder of first choice if it already holds a function's code, whether or not it can be written."""

    @staticmethod
    def from_function(function: Any, source: str) -> Any:
        locator = (UserProvidedCacheLocator if numba.config.CACHE_DIR else InTreeCacheLocator)(
            function, source
        )
        name = f"{Path(source).stem}.{function.__qualname__}-{locator.get_disambiguator()}"
        return locator if any(Path(locator.get_cache_path()).glob(f"{name}.*.nbi")) else None


@contextlib.contextmanager
def filled_caches_first() -> Iterator[None]:
    """For the functions decorated inside. NUMBA_CACHE_LOCATOR_CLASSES, if it is set, has the last word."""
    given = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = (
        given or f"{__name__}.{FilledCacheLocator.__name__},{_USUAL}"
    )
    try:
        yield
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = given
