"""What the first rows could not settle: roles, bins and the scale of the labels; and columns that join later."""

import contextlib
import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from factorloom._fm.data.outliers import LabelSummary, max_outliers
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import clip_to_known_range
from factorloom._fm.encoding.backlog import WARM_UP_ROWS, Backlog, hash_values
from factorloom._fm.encoding.fields import (
    FIRST,
    CategoryField,
    Field,
    NumberField,
    is_scalar_number,
)
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import ClickColumns
from factorloom._fm.solvers.defaults import INIT_STD
from factorloom._fm.solvers.resuming import warm_start
from factorloom._fm.solvers.shrinkage import constant_score
from factorloom._fm.training_data import default_min_count
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.threads import Workers
from factorloom._tables import Batch, name_key, to_text, try_numbers
from factorloom.errors import InputError

_NEW = "new since the first fit"
_ROWS_TO_SETTLE_BY, _ROWS_TO_TELL_STRAYS = 20_000, 20


def with_new_columns(
    model: FittedModel, source: Source, roles: ClickColumns, sides: list[str]
) -> FittedModel:
    """A new column joins if it is given a role. Otherwise it is named, once: predictions would come to need it."""
    if not isinstance(encoder := model.encoder, TableEncoder) or not (
        before := model.training.columns
    ):
        return model
    table, left_out = source.table, model.training.left_out
    used = {*sides, *map(table.find, encoder.columns)}
    kept = [name for name in roles.ignore if name_key(name) in map(name_key, encoder.columns)]
    if kept:
        raise InputError(
            f"the model learns from column {kept[0]!r}, which `ignore` cannot change; fit a new model"
        )
    declared = {
        table.find(name)
        for name in (*roles.categorical, *roles.numeric, *roles.dates, *roles.multi)
    }
    joining = [column for column in table.columns if column in declared - used]
    known = set(map(name_key, [*before, *left_out, *roles.ignore, *sides, *joining]))
    if unnamed := [column for column in table.columns if name_key(column) not in known]:
        warn(
            f"{source.name}: the model has no column {', '.join(map(repr, unnamed[:20]))}. To add one, name it in "
            "`categorical`, `numeric`, `dates` or `multi`"
        )
        left_out = left_out | dict.fromkeys(unnamed, _NEW)
        training = dataclasses.replace(model.training, left_out=left_out)
        model = dataclasses.replace(model, training=training)
    if not joining or not (first := next(table.batches(joining), None)):
        return model
    own = {
        role: [name for name in getattr(roles, role) if table.find(name) in joining]
        for role in ("categorical", "numeric", "dates")
    }
    roles = ClickColumns(
        **own,
        multi={name: mark for name, mark in roles.multi.items() if table.find(name) in joining},
    )  # type: ignore[arg-type]
    # Categories start empty, and their values join as any new ones do.
    fields = [
        _emptied(field)
        for field in _fields_in(first, joining, roles, model.training.settings["min_count"])
    ]
    model = _with_fields(model, [*encoder.fields, *fields])
    model.backlog = model.backlog.copy()
    model.backlog.open_columns |= {field.column: {} for field in fields if is_scalar_number(field)}
    return model


def is_unsettled(model: FittedModel) -> bool:
    return model.training.rows < WARM_UP_ROWS or bool(model.backlog.open_columns)


def settled_further(
    model: FittedModel, batch: Batch, labels: np.ndarray, weights: np.ndarray | None
) -> FittedModel:
    """A model that suits all the rows so far, these included. The given one is not changed."""
    rows = model.training.rows + len(labels)
    model = dataclasses.replace(model, backlog=model.backlog.copy())
    if model.training.rows < WARM_UP_ROWS and not (model.encoder.offset or model.target.group):
        model = _recentred(model, labels, weights)
    if not isinstance(encoder := model.encoder, TableEncoder):
        return model
    settings, asked, backlog = (
        model.training.settings,
        model.training.asked,
        model.backlog,
    )
    if asked and not asked.get("min_count") and settings["min_count"] == 1:
        settings = settings | {"min_count": default_min_count(rows, encoder.n_fields)}
        model.training = model.training.with_settings(settings)
    fields = _refitted(encoder.fields, backlog, batch, rows, settings["min_count"])
    fields += [CategoryField(column) for column in _recurring(backlog, batch, rows)]
    return model if fields == encoder.fields else _with_fields(model, fields)


def _recentred(model: FittedModel, labels: np.ndarray, weights: np.ndarray | None) -> FittedModel:
    """Steps are too short to mend a bias or a scale that came from a handful of rows."""
    target, seen, own = model.target, model.training.rows, model.members[0]
    own, share = own.subset(np.arange(own.shape.features)), len(labels) / (seen + len(labels))
    (summary := LabelSummary()).add(labels, weights)
    batch = summary.result()
    if target.is_classification:
        before = target.mean
        mean, margin = before + share * (batch.mean - before), 0.5 / (seen + len(labels) + 1)
        start = own.bias[0] if before in (0, 1) else constant_score(before, "logit")
        own.bias[0] += constant_score(min(max(mean, margin), 1 - margin), "logit") - start
        return dataclasses.replace(
            model, members=[own], target=dataclasses.replace(target, mean=mean)
        )
    if seen >= _ROWS_TO_TELL_STRAYS and not np.array_equal(
        clip_to_known_range(labels, target), labels
    ):
        return model
    spreads = (
        target.deviation * (len(set(target.bounds)) != 1),
        batch.deviation * (batch.high > batch.low),
    )
    variance = (
        (1 - share) * spreads[0] ** 2
        + share * spreads[1] ** 2
        + share * (1 - share) * (batch.mean - target.mean) ** 2
    )
    mean, deviation = (
        target.mean + share * (batch.mean - target.mean),
        float(np.sqrt(variance)) or 1.0,
    )
    kept = min(1.0, target.deviation / deviation)
    own.bias[0], own.linear[:] = kept * own.bias[0], kept * own.linear
    own.architecture.shrink(own, kept)
    bounds = (
        [min(batch.low, *target.bounds), max(batch.high, *target.bounds)] if target.bounds else ()
    )
    return dataclasses.replace(
        model,
        members=[own],
        target=dataclasses.replace(target, mean=mean, deviation=deviation, bounds=bounds),
    )


def _refitted(
    fields: list[Field], backlog: Backlog, batch: Batch, rows: int, min_count: int
) -> list[Field]:
    """Open columns get new fields when their cells have doubled, or no longer fit."""
    fields = list(fields)
    for at, field in enumerate(fields[:]):
        if (counts := backlog.open_columns.get(field.column)) is None:
            continue
        series = batch.cells.get_column(batch.table.require([field.column])[0]).head(
            _ROWS_TO_SETTLE_BY
        )
        numbers, texts, before = (
            try_numbers(series, batch.decimal),
            to_text(series, batch.decimal),
            sum(counts.values()),
        )
        texts = to_text(numbers).fill_null(texts) if isinstance(field, NumberField) else texts
        counts = backlog.open_columns[field.column] = dict(
            Counter(counts) + Counter(texts.drop_nulls().to_list())
        )
        cells = sum(counts.values())
        is_last = cells >= WARM_UP_ROWS or rows >= backlog.settled_at + _ROWS_TO_SETTLE_BY
        misfit = numbers.null_count() > texts.null_count()
        if cells > before and (cells.bit_length() > before.bit_length() or is_last or misfit):
            whole = next(
                Source.open(
                    {field.column: [cell for cell, count in counts.items() for _ in range(count)]}
                ).table.batches()
            )
            roles = ClickColumns(
                numeric=[field.column]
                * (isinstance(field, NumberField) and field.is_decimal and not misfit)
            )
            with contextlib.suppress(
                InputError
            ):  # A stray word is refused by its line when the batch is read.
                fields[at], *more = _fields_in(whole, [field.column], roles, min_count)
                fields += more
            is_last |= not is_scalar_number(fields[at])
        if is_last:
            del backlog.open_columns[field.column]
    return fields


def _recurring(backlog: Backlog, batch: Batch, rows: int) -> list[str]:
    """The columns that were left out as unique for each row, but whose values now recur."""
    found = []
    for column in list(backlog.repeats):
        spelled = batch.table.find(column)
        texts = (
            to_text(batch.cells.get_column(spelled), batch.decimal).drop_nulls().to_list()
            if spelled
            else []
        )
        keys = hash_values(column, texts)
        backlog.repeats[column] += len(keys) - len(set(keys) - backlog.rare.keys())
        if backlog.repeats[column] > max_outliers(rows):
            found.append(column)
        else:
            backlog.rare.update(dict.fromkeys(keys, 1))
        if column in found or not spelled or rows >= WARM_UP_ROWS:
            del backlog.repeats[column]
    return found


def _fields_in(
    batch: Batch, columns: list[str], roles: ClickColumns, min_count: int
) -> list[Field]:
    """The fields that a fit would make of some columns. None is left out as unique."""
    source, workers = Source(batch.table), Workers(1)
    survey = TableEncoderBuilder(
        source, roles, ["", *(name for name in batch.table.columns if name not in columns)], None
    )
    survey.add(batch, None, workers)
    survey.finish(workers)
    if unique := list(survey.left_out):
        is_number = not try_numbers(batch.cells.get_column(unique[0])).has_nulls()
        return _fields_in(
            batch,
            columns,
            ClickColumns(**{"numeric" if is_number else "categorical": unique}),
            min_count,
        )  # type: ignore[arg-type]
    encoder = survey.build_encoder(min_count, workers)
    return [encoder.fields[at] for at in encoder.column_order]


def _emptied(field: Field) -> Field:
    return (
        CategoryField(field.column, separator=field.separator)
        if isinstance(field, CategoryField)
        else field
    )


def _with_fields(model: FittedModel, fields: list[Field]) -> FittedModel:
    """A new bin starts from the weights of the one that held its middle."""
    encoder, earlier = model.encoder, model.members[0]
    assert isinstance(encoder, TableEncoder)
    grown, sources = encoder.with_fields(fields), []
    for old, new, offset in zip(encoder.fields, fields, encoder.field_starts, strict=False):
        own: Any = np.arange(new.size) if new is old else np.full(new.size, -1 - offset)
        if new is not old and isinstance(new, NumberField) and isinstance(old, NumberField):
            edges = new.edges if new.edges.size else np.zeros(1)
            middles = np.append(edges[:1], edges[:-1] / 2 + edges[1:] / 2)
            middles = np.append(middles, np.nextafter(edges[-1], np.inf))[: len(new.edges) + 1]
            own = np.append(np.arange(FIRST), old.encode_numbers(np.append(middles, new.frequent)))
        sources.append(own + offset)
    shape = earlier.shape._replace(features=grown.n_features, fields=grown.n_fields)
    weights = Weights.random(shape, earlier.cross_scale, INIT_STD, model.training.rows, Workers(1))
    warm_start(weights, earlier, np.concatenate(sources))
    joined, training = (
        [column for column in grown.columns if column not in encoder.columns],
        model.training,
    )
    if joined:
        notice(f"Now also learning from {', '.join(map(repr, joined))}.")
        columns = list(dict.fromkeys([*training.columns, *joined]))
        left_out = {name: why for name, why in training.left_out.items() if name not in joined}
        training = dataclasses.replace(training, columns=columns, left_out=left_out)
    return dataclasses.replace(model, encoder=grown, members=[weights], training=training)
