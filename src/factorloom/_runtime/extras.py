"""Checking for optional dependencies."""

from importlib.util import find_spec

from factorloom.errors import MissingExtraError

_MODULES = {
    "report": ("jinja2",),
    "tune": ("optuna",),
    "onnx": ("onnx",),
    "serve": ("fastapi", "httptools", "uvicorn", "prometheus_client"),
    "spark": ("pyspark", "pandas"),
    "keras": ("keras",),
}


def has_extra(extra: str) -> bool:
    """Whether an extra is installed."""
    return all(find_spec(module) is not None for module in _MODULES[extra])


def require_extra(extra: str) -> None:
    """Raise an error with the install command if an extra is missing.

    Call it before any long work, which would otherwise be lost.
    """
    if not has_extra(extra):
        command = f"pip install '.[{extra}]'"
        raise MissingExtraError(
            f"this needs the '{extra}' extra; in a clone of Factorloom, run: {command}"
        )
