"""The estimators' arguments and their documentation, made from the tables of parameters."""

from inspect import Parameter, Signature

from factorloom._fm.params import TABLES
from factorloom._runtime.parameters import PYTHON

_ENTRIES = [entry for table in TABLES for entry in table.entries(PYTHON)]
_BY_POSITION = ("self", "n_factors")
# scikit-learn wants no default that could be changed in place.
_DEFAULTS = {"self": Parameter.empty} | {
    entry.name: None if entry.default in ((), {}) else entry.default for entry in _ENTRIES
}

PARAMETERS = sorted(entry.name for entry in _ENTRIES)
SIGNATURE = Signature(
    [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD if name in _BY_POSITION else Parameter.KEYWORD_ONLY,
            default=default,
        )
        for name, default in _DEFAULTS.items()
    ]
)
DOCUMENTATION = """

    `X` may be a pandas, Polars or Arrow table, a NumPy array, a SciPy sparse matrix, or the path of a file. Text,
    missing values and unseen values need no preparation. `label`, `weight` and `group` name columns of `X`; `y`,
    `sample_weight` and `groups` take their place where they are given.

    Parameters
    ----------
""" + "".join(f"    {entry.name} : {entry.about.documentation}\n" for entry in _ENTRIES)
