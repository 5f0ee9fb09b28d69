"""Feeding the rows of a source to a learner."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from factorloom._click.notices import warn_of_weightless
from factorloom._click.online.guard.evidence import Evidence
from factorloom._click.online.guard.monitor import refuse_odd_files
from factorloom._click.online.learner import EncodedBatch, Learner
from factorloom._click.online.warm_up import is_warming_up, revise_model
from factorloom._click.record import used_settings
from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_loss
from factorloom._fm.model import FittedModel
from factorloom._fm.params import TrainingSettings
from factorloom._fm.training_record import BatchSummary, Epoch
from factorloom._runtime.messages import notice, showing
from factorloom._tables import Batch
from factorloom._tables.table import join_batches
from factorloom.errors import InputError

_MAX_ROWS_IN_PLACE = 100_000  # More rows are learned faster by the solver's threads.
_MIN_ROWS_ALONE = 500  # A smaller file is judged only with the others.
_MAX_RATE_IN_PLACE = 1.0  # Larger steps might diverge, and a step in place cannot be undone.


class Update(NamedTuple):
    """The result of learning in place. The learner may have been replaced by a new one."""

    learner: Learner
    epoch: Epoch


def learn_in_place(learner: Learner, source: Source, seed: int, n_files: int = 0) -> Update | None:
    """Learn all of the source as one batch. `n_files` is for the guard, which explains it.

    Returns None, having changed nothing, if the settings or the number of rows call for the solver.
    """
    if not _can_learn_in_place(learner):
        return None
    reader = LabelReader(source, learner.target)
    batch = _read_small_source(learner, source, reader)
    if batch is None:
        return None
    evidence = Evidence()
    learner, encoded = _encode(learner, batch, reader, source, evidence, may_evict=True)
    if encoded is None:
        return None
    _check_and_record(learner, source, evidence, n_files)
    loss = learner.train(learner.observe(encoded), seed)

    epoch = Epoch(epoch=1, train_loss=loss, valid_loss=None, seconds=0.0)
    used = used_settings(learner.settings, learner.record.settings["min_count"], seed)
    learner.record = learner.record.with_epochs(learner.target, [epoch], epoch).with_settings(used)
    return Update(learner, epoch)


def scan_source(learner: Learner, source: Source, n_files: int = 0) -> FittedModel:
    """Return a model that has counted these rows and their new values, but has not trained."""
    learner, evidence = _scan(learner, source)
    if not evidence.rows:
        raise InputError(
            f"{source.name} has no rows to learn from: it is empty, or every weight is zero"
        )
    _check_and_record(learner, source, evidence, n_files)
    return learner.model(evict=False)


def judge_each_file(learner: Learner, source: Source) -> None:
    """Refuse a bad file that the good ones beside it would hide. The learner is not changed."""
    guard = learner.guard
    scout = Learner(learner.start, learner.settings, guard)
    faults = {}
    for file in source.each_file():
        rows_before = scout.rows_seen - learner.rows_seen
        with showing(False):
            scout, evidence = _scan(scout, file)
        if evidence.columns:
            evidence.columns.rows_before = rows_before
        if evidence.rows >= _MIN_ROWS_ALONE:
            faults[file.name] = guard.new_faults(evidence, scout.start)
    refuse_odd_files(faults)


def _scan(learner: Learner, source: Source) -> tuple[Learner, Evidence]:
    reader = LabelReader(source, learner.target)
    evidence = Evidence()
    for batch in _read_batches(learner, source, reader):
        learner, encoded = _encode(learner, batch, reader, source, evidence, may_evict=False)
        if encoded:
            learner.observe(encoded)
    return learner, evidence


def evaluate_loss(model: FittedModel, source: Source, settings: TrainingSettings) -> float:
    """Return the loss on these rows, as training measures it."""
    learner = Learner(model, settings)
    reader = LabelReader(source, model.target)
    evidence = Evidence()
    for batch in source.batches(_needed_columns(learner, source, reader), "Checking"):
        batch, labels, weights = reader.read_weighted(batch)
        if len(labels):
            evidence.add(learner.encode(batch, labels, weights, source).scored, model.target)
    return evidence.mean_loss if evidence.loss_sums[1] else math.inf


def _can_learn_in_place(learner: Learner) -> bool:
    settings = learner.settings
    return (
        isinstance(learner.start.encoder, TableEncoder)
        and not learner.target.group
        and not settings.epochs
        and settings.negative_rate == 1
        and (settings.learning_rate or math.inf) <= _MAX_RATE_IN_PLACE
    )


def _needed_columns(learner: Learner, source: Source, reader: LabelReader) -> list[str]:
    columns = [*learner.start.encoder.columns_in(source), *reader.columns]
    if learner.target.group:
        columns.append(source.require(learner.target.group))
    return columns


def _read_batches(learner: Learner, source: Source, reader: LabelReader) -> Iterator[Batch]:
    columns = _needed_columns(learner, source, reader)
    # A column that was left out as unique is still read, in case its values begin to repeat.
    columns += filter(None, map(source.table.find, learner.backlog.repeats))
    return source.batches(columns, "Checking")


def _read_small_source(learner: Learner, source: Source, reader: LabelReader) -> Batch | None:
    """Return all the rows as one batch, or None if there are too many or none."""
    batches = []
    n_rows = 0
    for batch in _read_batches(learner, source, reader):
        batches.append(batch)
        n_rows += batch.cells.height
        if n_rows > _MAX_ROWS_IN_PLACE:
            return None
    return join_batches(batches) if batches else None


def _encode(
    learner: Learner,
    batch: Batch,
    reader: LabelReader,
    source: Source,
    evidence: Evidence,
    *,
    may_evict: bool,
) -> tuple[Learner, EncodedBatch | None]:
    """Encode the rows that have any weight, and add them to the evidence.

    The learner is first rebuilt, if that is due.
    """
    n_rows = len(batch.where.numbers)
    batch, labels, weights = reader.read_weighted(batch)
    warn_of_weightless(n_rows - len(labels))
    if not len(labels):
        return learner, None
    if is_warming_up(learner.start) or (may_evict and learner.needs_rebuilding):
        model = learner.model(evict=may_evict)
        if is_warming_up(model):
            # The new bins would hide a change of unit. The old roles may not fit the cells at all.
            with contextlib.suppress(InputError):
                learner.testify(batch, None, evidence)
            model = revise_model(model, batch, labels, weights)
        settings = dataclasses.replace(learner.settings, weight_unit=model.training.weight_unit)
        learner = Learner(model, settings, learner.guard)
    encoded = learner.encode(batch, labels, weights, source)
    learner.testify(batch, encoded.scored.fields, evidence)
    evidence.add(encoded.scored, learner.target)
    return learner, encoded


def _check_and_record(learner: Learner, source: Source, evidence: Evidence, n_files: int) -> None:
    """Report the model's loss on rows that it has not yet learned, and let the guard judge them."""
    target = learner.target
    profile = evidence.profile
    loss = target.shown_loss(evidence.mean_loss)
    measure = get_loss(target.loss).measure.replace("_", " ")
    notice(
        f"On these {evidence.rows:,} rows, before learning from them, the {measure} is {loss:.4f}."
    )
    refuses = learner.settings.strict
    learner.guard.judge(evidence, learner.start, source.name, refuses=refuses, n_files=n_files)
    mean_label = None if target.is_multiclass else profile.mean_label
    summary = BatchSummary(profile.rows, mean_label, loss)
    learner.record = dataclasses.replace(learner.record, last_batch=summary)
