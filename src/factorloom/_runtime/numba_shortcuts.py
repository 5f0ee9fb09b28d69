"""Work that Numba does by default, and that our kernels can do without.

Each class overrides a method of Numba's. If a later Numba renames it, the override is never called,
and only time is lost.
"""

from typing import Any

from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


class QuickCache(FunctionCache):
    """Loads compiled code without first importing all of the compiler, and SciPy with it."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, _LoadingContext(target_context))


class _LoadingContext:
    """Numba's target context, whose `refresh` starts only what compiled code calls."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class _HelperLibrary(JITCodeLibrary):
    """The code of a helper, which is optimised and made into machine code only within a kernel."""

    _final_module: Any

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Numba writes to a function's environment variable, so that alone must exist in memory."""
        whole = self._final_module
        names = (variable.name for variable in whole.global_variables)
        self._final_module = binding.parse_assembly(
            "\n".join(
                f'@"{name}" = common global ptr null'
                for name in names
                if name.startswith(_ENVIRONMENT_PREFIX)
            )
        )
        super()._finalize_final_module()
        self._final_module = whole


class HelperCompiler(Compiler):
    """Compiles a function that is only ever inlined. That halves the time to compile a kernel."""

    def compile_extra(self, func: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)
