"""Giving a fitted model new fields, or new bins for its old ones."""

import dataclasses

import numpy as np

from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import COARSE, FIRST, OTHER, Binning, Field, NumberField
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import ClickColumns
from factorloom._fm.solvers.defaults import INIT_STD
from factorloom._fm.solvers.resuming import warm_start
from factorloom._fm.training_record import TrainingRecord
from factorloom._runtime.messages import notice
from factorloom._runtime.threads import Workers
from factorloom._tables import Batch, try_numbers

_NO_SOURCE = -1  # `warm_start` leaves such a feature as it is.


def infer_fields(
    batch: Batch,
    columns: list[str],
    declared: ClickColumns,
    min_count: int,
    binning: Binning = COARSE,
) -> list[Field]:
    """Return the fields that a fit would make of these columns. None is left out as unique."""
    workers = Workers(1)
    other_columns = [name for name in batch.table.columns if name not in columns]
    builder = TableEncoderBuilder(Source(batch.table), declared, reserved=other_columns)
    builder.add(batch, None, workers)
    builder.finish(workers)
    unique = list(builder.left_out)
    if unique:
        is_text = try_numbers(batch.cells.get_column(unique[0])).has_nulls()
        declared = ClickColumns(categorical=unique) if is_text else ClickColumns(numeric=unique)
        return infer_fields(batch, columns, declared, min_count, binning)
    encoder = builder.build_encoder(min_count, workers, binning=binning)
    return [encoder.fields[index] for index in encoder.column_order]


def replace_fields(model: FittedModel, fields: list[Field]) -> FittedModel:
    """Return the model with these fields. The first of them correspond to its present ones."""
    old_encoder = model.encoder
    assert isinstance(old_encoder, TableEncoder)
    old_features = {
        index: _old_features(old_field, fields[index])
        for index, old_field in enumerate(old_encoder.fields)
    }
    unknown_as_other = {
        index: np.where(features == _NO_SOURCE, OTHER, features)
        for index, features in old_features.items()
    }
    encoder = old_encoder.with_fields(fields, unknown_as_other)
    sources = [
        np.where(features == _NO_SOURCE, _NO_SOURCE, old_encoder.field_starts[index] + features)
        for index, features in old_features.items()
    ]
    heads = []
    for seed, old_head in enumerate(model.members, model.training.rows or 0):
        shape = old_head.shape._replace(features=encoder.n_features, fields=encoder.n_fields)
        heads.append(Weights.random(shape, old_head.cross_scale, INIT_STD, seed, Workers(1)))
        warm_start(heads[-1], old_head, np.concatenate(sources))

    record = model.training
    added = [column for column in encoder.columns if column not in old_encoder.columns]
    if added:
        notice(f"Now also learning from {', '.join(map(repr, added))}.")
        record = _with_columns(record, added)
    return dataclasses.replace(model, encoder=encoder, members=heads, training=record)


def _old_features(old: Field, new: Field) -> np.ndarray:
    """For each feature of the new field, return the old feature whose weights it starts from."""
    if new is old:
        return np.arange(new.size)
    if not (isinstance(new, NumberField) and isinstance(old, NumberField)):
        return np.full(new.size, _NO_SOURCE)
    numbers = np.append(_bin_middles(new.edges), new.frequent)
    return np.append(np.arange(FIRST), old.encode_numbers(numbers))


def _bin_middles(edges: np.ndarray) -> np.ndarray:
    """Return a number inside each bin. The two open-ended bins get one next to their edge."""
    if not edges.size:
        return np.zeros(1)
    middles = edges[:-1] / 2 + edges[1:] / 2
    return np.concatenate([edges[:1], middles, [np.nextafter(edges[-1], np.inf)]])


def _with_columns(record: TrainingRecord, added: list[str]) -> TrainingRecord:
    columns = list(dict.fromkeys((record.columns or []) + added))
    left_out = {name: reason for name, reason in record.left_out.items() if name not in added}
    return dataclasses.replace(record, columns=columns, left_out=left_out)
