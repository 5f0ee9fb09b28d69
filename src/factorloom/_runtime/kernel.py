"""The decorators for compiled code, with a disk cache that follows imports and never gets in the way."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math licence except those that assume away NaN and infinity: divergence must stay visible.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}
INLINED = {**_OPTIONS, "forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached wherever a folder can be written."""
    return _cached(numba.njit(**_OPTIONS)(function))


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so does without reference counts, which threads would fight over."""
    return _cached(numba.njit(_nrt=False, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it. It may not allocate."""
    return numba.njit(**INLINED)(function)


class _Cache(FunctionCache):
    """Numba's cache watches a function's own file alone, and fails when it cannot be read or written."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = (_fingerprint(function.__module__), numba.config.BOUNDSCHECK)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything; compiling again mends it.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


def _cached(dispatcher: Any) -> Any:
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


@functools.cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module's source, and of the compiled code, record types and constants that it imports."""
    module = sys.modules[module_name]
    sources = [module.__file__, __file__, Path(__file__).with_name("simd.py")]
    digest = hashlib.sha256(b"".join(Path(str(source)).read_bytes() for source in sources))
    for name, value in sorted(vars(module).items()):
        if isinstance(value, int | float):
            digest.update(f"{name}={value}".encode())
        elif isinstance(value, Dispatcher | ModuleType) or (isinstance(value, type) and issubclass(value, tuple)):
            origin = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if origin.startswith("factorloom.") and origin != module_name:
                digest.update(_fingerprint(origin).encode())
    return digest.hexdigest()
