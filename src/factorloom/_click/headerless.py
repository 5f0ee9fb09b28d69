"""Opening a file for a fitted model, when the file may have no header."""

import functools

from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import notice
from factorloom._tables import ReadOptions
from factorloom._tables.headers import positions
from factorloom.errors import InputError


def open_rows(
    model: FittedModel, path: PathLike, options: ReadOptions, threads: int | None
) -> Source:
    """Open a file to predict on. With no header, it must have the training file's columns."""
    knows_columns = model.training.columns and isinstance(model.encoder, TableEncoder)
    if options.header is not False or not knows_columns:
        return model.open(path, options, threads)
    name_columns = functools.partial(_name_columns, model, path)
    return Source.open(path, options, threads=threads, name_columns=name_columns)


def _name_columns(model: FittedModel, path: PathLike, first_rows: list[list[str]]) -> list[str]:
    """Return the training columns that a file has. Its width shows whether it has the labels."""
    trained = model.training.columns or []
    target = model.target
    width = len(first_rows[0])
    for absent in ([], [target.label], [target.label, *target.weight_columns]):
        names = [name for name in trained if name not in absent]
        if len(names) == width:
            break
    else:
        raise InputError(
            f"{path} has {width} columns, starting with {first_rows[0][0][:40]!r}, but with no "
            f"header it needs the {len(trained)} of the training file, in the same order; "
            f"only the label, {target.label!r}, may be left out"
        )
    assumption = f"{path}: taking its columns to be those of the training file"
    if names != trained:
        notice(f"{assumption}, without the label, {target.label!r}")
    elif names != positions(width):  # The training file had a header.
        notice(assumption)
    return names
