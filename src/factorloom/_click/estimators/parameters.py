"""The estimators' constructor and its documentation, made from the tables of parameters.

Editors cannot see a signature that is made at run time, so they read `parameters.pyi`. That file is
generated from the same tables, and a test fails when it is out of date.
"""

from inspect import Parameter, Signature
from typing import Any

from sklearn.base import BaseEstimator

from factorloom._fm.params import TABLES
from factorloom._runtime.parameters import PYTHON, Entry

_INTRODUCTION = """

    `X` may be a pandas, Polars or Arrow table, a NumPy array, a SciPy sparse matrix, or the path of
    a file. Text, missing values and unseen values need no preparation. `label`, `weight` and
    `group` name columns of `X`; `y`, `sample_weight` and `groups` take their place where given.

    Parameters
    ----------
"""


def _python_entries() -> list[Entry]:
    entries: list[Entry] = []
    for table in TABLES:
        entries += table.entries(PYTHON)
    return entries


def _as_parameter(entry: Entry) -> Parameter:
    kind = Parameter.POSITIONAL_OR_KEYWORD if entry.name == "n_factors" else Parameter.KEYWORD_ONLY
    # scikit-learn does not allow collections as defaults.
    default = None if entry.default in ((), {}) else entry.default
    return Parameter(entry.name, kind, default=default)


ENTRIES = _python_entries()
PARAMETER_NAMES = sorted(entry.name for entry in ENTRIES)
DOCUMENTATION = _INTRODUCTION + "".join(
    f"    {entry.name} : {entry.about.documentation}\n" for entry in ENTRIES
)
_SIGNATURE = Signature(
    [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *map(_as_parameter, ENTRIES)]
)


class ClickParameters(BaseEstimator):
    """Stores each parameter as an attribute, as scikit-learn expects."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        bound = _SIGNATURE.bind(self, *args, **kwargs)
        bound.apply_defaults()
        for entry in ENTRIES:
            setattr(self, entry.name, bound.arguments[entry.name])

    __init__.__signature__ = _SIGNATURE  # type: ignore[attr-defined]
