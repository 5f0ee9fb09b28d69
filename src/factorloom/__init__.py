"""Factorisation models on sparse events: click prediction, and item and place recommendation.

The public API is the names in `__all__`, and the modules `errors`, `evaluation`, `tensor`, `spark`
and `keras`. They are listed in `__init__.pyi`, and each is imported on first use, so that the
command starts without Numba or scikit-learn.
"""

import lazy_loader as _lazy_loader

from factorloom._runtime import forks as _forks  # noqa: F401 - it must see every fork from now on

__version__ = "0.3.0"

__getattr__, _, _public_names = _lazy_loader.attach_stub(__name__, __file__)

# `import *` and `help` leave the modules alone, since some of them need optional dependencies.
_MODULES = ("errors", "evaluation", "keras", "spark", "tensor")
__all__ = [name for name in _public_names if name not in _MODULES]


def __dir__() -> list[str]:
    return __all__
