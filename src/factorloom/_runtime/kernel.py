"""The decorators for compiled code, and its disk cache.

Numba's own cache watches only the file that defines a function, and raises when a cache file is
damaged or the disk is full. This module adds a fingerprint of the imported code to each cache
file's name, and recovers from those failures.
"""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from factorloom._runtime.numba_shortcuts import HelperCompiler, QuickCache
from factorloom._runtime.read_only_cache import filled_caches_first

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math flag except those that rule out NaN and infinity: divergence must stay visible.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}

# Numba has no public option for this. If it drops `_nrt`, compiling fails with that name.
NO_REFERENCE_COUNTS = {"_nrt": False}
INLINED = {
    **_OPTIONS,
    **NO_REFERENCE_COUNTS,
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": HelperCompiler,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return _compile_lazily(function, _OPTIONS)


def bare_kernel(function: Function) -> Function:
    """Like `kernel`, for a function that allocates nothing.

    It runs without reference counts, which threads would contend for.
    """
    return _compile_lazily(function, _OPTIONS | NO_REFERENCE_COUNTS)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it. The helper must not allocate."""
    return numba.njit(**INLINED)(function)


def specialize(function: Function, arguments: tuple[Any, ...]) -> Function:
    """Return a kernel's code for the types of these arguments. Calls to it skip type dispatch."""
    if not is_jitted(function):
        return function
    signature = tuple(numba.typeof(argument) for argument in arguments)
    return cast(Any, function).compile(signature)


def _compile_lazily(function: Function, options: dict[str, Any]) -> Function:
    if numba.config.DISABLE_JIT:
        # Compiled code overflows silently, and the hash functions rely on that.
        return np.errstate(all="ignore")(function)
    # Numba names cache files after the function, so code of another version is never opened.
    function.__qualname__ += f".{_fingerprint(function.__module__)}"
    dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)
    try:
        with filled_caches_first():
            dispatcher._cache = QuickCache(function)  # This is what `cache=True` does.
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return dispatcher
    dispatcher.compile = functools.partial(_compile_with_retries, dispatcher, dispatcher.compile)
    return dispatcher


def _compile_with_retries(
    dispatcher: Any, load_or_compile: Callable[[Any], Any], signature: Any
) -> Any:
    """Load or compile one signature. Two retries get past a damaged file and then a full disk."""
    for _ in range(2):
        try:
            code = load_or_compile(signature)
        except NumbaError:
            raise
        except Exception:
            # A damaged pickle can raise anything. Code that could not be saved stays in memory.
            _delete_cache_files(dispatcher, keep_current=False)
            continue
        if signature not in dispatcher.signatures:
            # Processes that save at the same moment can swap the files of two signatures.
            _delete_cache_files(dispatcher, keep_current=False)
            continue
        if dispatcher.stats.cache_misses:
            _delete_cache_files(dispatcher, keep_current=True)
        return code
    return load_or_compile(signature)


def _delete_cache_files(dispatcher: Any, keep_current: bool) -> None:
    """Delete a kernel's cache files: all of them, or only those of other fingerprints."""
    module_name = dispatcher.__module__.rpartition(".")[2]
    pattern = f"{module_name}.{dispatcher.__name__}[.-]*.nb[ic]*"
    with contextlib.suppress(OSError):
        for file in Path(dispatcher.stats.cache_path).glob(pattern):
            is_current = dispatcher.__qualname__ in file.name
            if not (keep_current and is_current):
                file.unlink(missing_ok=True)


@functools.cache
def _fingerprint(module_name: str) -> str:
    """Return a digest of a module's source, and of everything it imports that compiled code uses.

    The fingerprint of a package covers the source of all its modules.
    """
    module = sys.modules[module_name]
    is_package = hasattr(module, "__path__")
    if is_package:
        sources = sorted(Path(module.__path__[0]).glob("*.py"))
    else:
        sources = [Path(str(module.__file__))]

    digest = hashlib.sha256()
    for source in [*sources, Path(__file__), *sorted(Path(__file__).parent.glob("simd*.py"))]:
        digest.update(source.read_bytes())
    digest.update(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    if not is_package:
        for dependency in _describe_globals(module):
            digest.update(dependency.encode())
    return digest.hexdigest()[:16]


def _describe_globals(module: ModuleType) -> list[str]:
    """List a module's numeric constants, and the fingerprints of our modules that it draws on."""
    package = module.__name__.partition(".")[0]
    descriptions = []
    for name, value in sorted(vars(module).items()):
        if isinstance(value, int | float | np.number):
            descriptions.append(f"{name}={value}")
            continue
        origin = _defining_module(value)
        if origin and origin.startswith(f"{package}.") and origin != module.__name__:
            descriptions.append(_fingerprint(origin))
    return descriptions


def _defining_module(value: Any) -> str | None:
    """Return the module that defines a value, if it is a module, a kernel or a named tuple type."""
    if isinstance(value, ModuleType):
        return value.__name__
    is_record_type = isinstance(value, type) and issubclass(value, tuple)
    if is_jitted(value) or is_record_type:
        return value.__module__
    return None
