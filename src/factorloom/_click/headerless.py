"""Rows with no header, put to a fitted model: their columns are those of the training file, in its order."""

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
    """Open a file for this model. With no header, its width shows whether it has the labels."""
    trained: list[str] = model.training.columns or []
    if options.header is not False or not trained or not isinstance(model.encoder, TableEncoder):
        return model.open(path, options, threads)
    label = model.target.label

    def name_columns(rows: list[list[str]]) -> list[str]:
        width, first = len(rows[0]), rows[0]
        outcomes = (label, model.target.weight, model.target.impressions)
        layouts = [
            [name for name in trained if name not in absent] for absent in ((), (label,), outcomes)
        ]
        if (names := next((names for names in layouts if len(names) == width), None)) is None:
            raise InputError(
                f"{path} has {width} columns, starting with {first[0][:40]!r}, but with no header it needs the "
                f"{len(trained)} of the training file, in the same order; only the label, {label!r}, may be left out"
            )
        if names != positions(width) or names != trained:
            without = f", without the label, {label!r}" * (names != trained)
            notice(f"{path}: taking its columns to be those of the training file{without}")
        return names

    return Source.open(path, options, threads=threads, name_columns=name_columns)
