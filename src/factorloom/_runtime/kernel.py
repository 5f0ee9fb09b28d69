"""The decorators for compiled code, with a disk cache that follows imports and never gets in the way."""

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

from factorloom._runtime.read_only_cache import filled_caches_first

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math licence except those that assume away NaN and infinity: divergence must stay visible.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}
# Numba has no public option that turns off reference counts. If this one goes, compiling fails and names it.
UNCOUNTED = {"_nrt": False}
INLINED = {
    **_OPTIONS,
    **UNCOUNTED,
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached wherever a folder can be written."""
    return _cached(function, _OPTIONS)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so does without reference counts, which threads would fight over."""
    return _cached(function, _OPTIONS | UNCOUNTED)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it. It may not allocate."""
    return numba.njit(**INLINED)(function)


def bound(function: Function, arguments: tuple[Any, ...]) -> Function:
    """A kernel's code for arguments of just these types. Calls to it skip working out their types."""
    return (
        cast(Any, function).compile(tuple(map(numba.typeof, arguments)))
        if is_jitted(function)
        else function
    )


def _cached(function: Function, options: dict[str, Any]) -> Function:
    """Numba names cache files after the function, and watches its own source file alone.

    With a fingerprint in the name, no file of another version is ever opened, whatever became of a write.
    """
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(
            function
        )  # Compiled code overflows in silence, and hashes depend on it.
    function.__qualname__ += f".{_fingerprint(function.__module__)}"
    try:
        with filled_caches_first():
            dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No writable folder: compile in each process.
        return numba.njit(**options)(function)
    dispatcher.compile = functools.partial(_compile, dispatcher, dispatcher.compile)
    return dispatcher


def _compile(dispatcher: Any, load_or_compile: Callable[[Any], Any], signature: Any) -> Any:
    """Numba raises when its cache fails. Two more tries get past a damaged file and then a full disk."""
    for _ in range(2):
        try:
            code = load_or_compile(signature)
        except NumbaError:
            raise
        except (
            Exception
        ):  # A damaged pickle can raise anything. Code that could not be saved stays in memory.
            pass
        else:
            if (
                signature in dispatcher.signatures
            ):  # Processes that save at once can swap two signatures' files.
                if dispatcher.stats.cache_misses:
                    _clear_cache(dispatcher, keep_current=True)
                return code
        _clear_cache(dispatcher, keep_current=False)
    return load_or_compile(signature)


def _clear_cache(dispatcher: Any, keep_current: bool) -> None:
    module = dispatcher.__module__.rpartition(".")[2]
    with contextlib.suppress(OSError):
        for file in Path(dispatcher.stats.cache_path).glob(
            f"{module}.{dispatcher.__name__}[.-]*.nb[ic]*"
        ):
            if not (keep_current and dispatcher.__qualname__ in file.name):
                file.unlink(missing_ok=True)


@functools.cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module's source, and of the compiled code, record types and constants that it imports.

    A package stands for the source of all its modules.
    """
    module, package = sys.modules[module_name], module_name.partition(".")[0]
    own = (
        sorted(Path(module.__path__[0]).glob("*.py"))
        if hasattr(module, "__path__")
        else [module.__file__]
    )
    sources = [*own, __file__, Path(__file__).with_name("simd.py")]
    digest = hashlib.sha256(b"".join(Path(str(source)).read_bytes() for source in sources))
    digest.update(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for name, value in sorted(vars(module).items()) if own == [module.__file__] else ():
        if isinstance(value, int | float | np.number):
            digest.update(f"{name}={value}".encode())
        elif (
            is_jitted(value)
            or isinstance(value, ModuleType)
            or (isinstance(value, type) and issubclass(value, tuple))
        ):
            origin = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if origin.startswith(f"{package}.") and origin != module_name:
                digest.update(_fingerprint(origin).encode())
    return digest.hexdigest()[:16]
