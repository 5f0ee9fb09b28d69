"""Fuzz one target with atheris: python -m tests.fuzzing TARGET -max_total_time=60."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris

os.environ["NUMBA_BOUNDSCHECK"] = "1"
# Numba cannot compile instrumented code, so coverage comes from the modules around the kernels.
_WATCHED = (
    *(
        "_storage.contents",
        "_storage.model_file",
        "_fm.model",
        "_fm.models.weights",
        "_fm.data.target",
    ),
    *("_click.interop.peer_files", "_click.interop.importing", "_fm.data.sparse_sources"),
    *(
        "_fm.encoding.fields.categories",
        "_fm.encoding.fields.dates",
        "_fm.encoding.fields.vectors",
        "_fm.data.labels",
        "_poi.data.storage",
        "_poi.params",
        "_poi.models.ranker.model",
        "_poi.models.tenmf.model",
    ),
)


def main() -> None:
    from tests.fuzzing.targets import accepts

    for module in (import_module(f"factorloom.{name}") for name in _WATCHED):
        owners = [module, *(each for each in vars(module).values() if isinstance(each, type))]
        for member in (
            getattr(each, "__func__", each) for owner in owners for each in vars(owner).values()
        ):
            if type(member) is type(main) and member.__module__ == module.__name__:
                atheris.instrument_func(member)
    target = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: accepts(target, data, Path(folder, "input")))
        atheris.Fuzz()


main()
