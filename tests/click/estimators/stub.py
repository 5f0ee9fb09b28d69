"""Writes the stub from which editors learn the estimators' parameters.

Run `python -m tests.click.estimators.stub` after changing a table of parameters.
"""

import textwrap
from pathlib import Path

from factorloom._click.estimators import parameters
from factorloom._fm.params import COLUMN_LISTS

PATH = Path(parameters.__file__).with_suffix(".pyi")

# The estimators accept more for these than the tables do: positions of columns, and generators.
WIDER_TYPES = dict.fromkeys(COLUMN_LISTS, "Sequence[str | int] | str | int | None") | {
    "multi": "Mapping[Any, str] | None",
    "random_state": "int | RandomState | None",
}

TEMPLATE = '''\
# Generated from the tables in _fm/params.py by `python -m tests.click.estimators.stub`.

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.random import RandomState
from sklearn.base import BaseEstimator

from factorloom._runtime.parameters import Entry

ENTRIES: list[Entry]
PARAMETER_NAMES: list[str]
DOCUMENTATION: str

class ClickParameters(BaseEstimator):
    def __init__(
        self,
{arguments}
    ) -> None:
        """
        Parameters
        ----------
{documentation}
        """
'''


def type_of(entry):
    annotation = entry.annotation
    name = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return WIDER_TYPES.get(entry.name, name)


def stub_text():
    defaults = parameters.ClickParameters().get_params()
    arguments = []
    documentation = []
    for entry in parameters.ENTRIES:
        default = repr(defaults[entry.name]).replace("'", '"')
        arguments.append(f"{entry.name}: {type_of(entry)} = {default},")
        description = textwrap.fill(entry.about.documentation, 84)
        documentation += [entry.name, textwrap.indent(description, " " * 4)]
    arguments.insert(1, "*,")
    return TEMPLATE.format(
        arguments=textwrap.indent("\n".join(arguments), " " * 8),
        documentation=textwrap.indent("\n".join(documentation), " " * 8),
    )


if __name__ == "__main__":
    PATH.write_text(stub_text(), "utf-8")
