"""From a DataFrame to a fitted click model."""

import contextlib
import dataclasses

from factorloom._click.notices import announce_data
from factorloom._click.record import FitResult, asked_record, used_settings
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.model import FittedModel
from factorloom._fm.models.base import architecture
from factorloom._fm.params import AUTO, ClickColumns, Sharding, TrainingSettings
from factorloom._fm.solvers.adagrad import initial_weights, plan
from factorloom._fm.solvers.shrinkage import constant_score, warn_of_shrinkage
from factorloom._fm.solvers.smoothing import Smoother
from factorloom._fm.training_data import MIN_ROWS_FOR_HOLDOUT
from factorloom._fm.data.holdout import holdout_share
from factorloom._fm.training_record import TrainingRecord
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.parameters import SPARK
from factorloom._runtime.run import Run
from factorloom.errors import InputError, TrainingError
from factorloom.spark import _shards
from factorloom.spark._batches import FrameSource
from factorloom.spark._coding import coded
from factorloom.spark._floor import enforce_floor
from factorloom.spark._pilot import Counted, outline
from factorloom.spark._rounds import Rounds
from factorloom.spark._session import cores, own_errors
from factorloom.spark._shipping import Shipping
from factorloom.spark._vocabulary import build_encoder

_LEAST_SHARD_ROWS = 10_000
_MOST_SHARD_CELLS = 100_000_000
_MOST_BLIND_ROUNDS = 20
_ROWS_TO_CHECK = 10_000  # of the validation data, for values that training has not seen


def fit(
    train: FrameSource,
    roles: ClickColumns,
    asked: TrainingSettings,
    run: Run,
    sharding: Sharding,
    valid: FrameSource | None = None,
) -> FitResult:
    check_settings(roles, asked)
    asked = dataclasses.replace(asked, model=None) if asked.model == AUTO else asked
    header, name, seed = train.header, train.reader.name, run.random_state
    ignored = header.require(roles.ignore)
    columns = [column for column in header.columns if column not in ignored]
    train.announce_zones(columns)
    with own_errors(), run.workers() as workers, contextlib.ExitStack() as cached:
        training_rows = _counted(train, columns, "learn from")
        validation_rows = (
            _counted(valid, list(filter(valid.header.find, columns)), "validate on")
            if valid
            else None
        )
        found = outline(
            training_rows, validation_rows, dataclasses.replace(roles, ignore=()), asked, seed
        )
        for message in found.warnings:
            warn(message)
        rows, target, settings = training_rows.rows, found.target, found.settings
        busy_cores = min(cores(train.frame.sparkSession), rows // _LEAST_SHARD_ROWS)
        least = max(1, busy_cores, rows * len(columns) // _MOST_SHARD_CELLS)
        count = sharding.partitions or least
        holding = valid is None and asked.early_stop and rows >= MIN_ROWS_FOR_HOLDOUT
        batches = coded(train, found).persist()
        cached.callback(batches.unpersist)
        encoder, strays = build_encoder(batches, found, least, roles.max_features)
        if valid:
            _warn_of_unseen_values(valid, encoder)
        shards = _shards.deal(
            batches, valid, encoder, found, count, holding * holdout_share(rows), seed
        ).persist()
        cached.callback(shards.unpersist)
        learnt, held = _shards.totals(shards, count, encoder.n_features)
        if (
            strays and training_rows.sampled_share < 1
        ):  # Otherwise the sample's warning has counted them all.
            warn(
                "{}: {:,} label(s) in column {!r} lie far from all the others, and were cut to their range of "
                "{:g} to {:g}".format(name, strays, target.label, *found.label_range)
            )
        size = learnt.size + holding * held.size
        if target.is_classification:
            target = dataclasses.replace(target, mean=learnt.mean_label)
        announce_data(size, rows - size, target, found.roles)
        notice(f"Training on {count:,} partition(s).")
        if not (held.size or asked.epochs):
            settings = dataclasses.replace(
                settings, epochs=min(settings.epochs or 1, _MOST_BLIND_ROUNDS)
            )
        weights = initial_weights(settings, encoder, learnt, target.loss, seed, workers)
        weights.add_counts(learnt.counts)
        shipping = Shipping(shards, count)
        rounds = Rounds(
            shipping,
            learnt.size,
            weights,
            plan(settings, target.loss, seed),
            Smoother(encoder, learnt),
        )
        history, best = rounds.train(validated=held.size > 0)
        floor = weights, constant_score(learnt.mean_label, target.link), target.loss
        share, loss = enforce_floor(shipping, "valid", *floor) if held.size else (1.0, None)
        if share < 1:
            best = dataclasses.replace(best, valid_loss=loss)
        elif holding and held.size:
            weights.add_counts(held.counts)
            rounds.learn_held_out()
        if (share := share * enforce_floor(shipping, "train", *floor)[0]) < 1:
            warn_of_shrinkage(name, share)
    if not weights.is_finite():
        raise TrainingError("training diverged; lower `learning_rate` or raise `l2`")
    left_out = dict.fromkeys(ignored, "ignored") | found.left_out
    record = TrainingRecord(
        rows=size,
        columns=header.columns,
        left_out=left_out,
        asked=asked_record(asked, roles, run),
        settings=used_settings(settings, found.min_count, seed),
    )
    training = record.with_epochs(target, history, best)
    return FitResult(FittedModel(encoder, target, [weights], target.link, training), history)


def _counted(source: FrameSource, columns: list[str], purpose: str) -> Counted:
    rows = source.frame.count()
    if not rows:
        raise InputError(f"{source.reader.name} has no rows to {purpose}")
    return Counted(source, columns, rows)


def _warn_of_unseen_values(valid: FrameSource, encoder: TableEncoder) -> None:
    unknown = UnknownCounts()
    for batch in valid.head(encoder.columns, _ROWS_TO_CHECK):
        encoder.encode(batch, unknown)
    encoder.warn_of_unknown(unknown, valid.reader.name)


def check_settings(roles: ClickColumns, asked: TrainingSettings) -> None:
    for table in (roles, asked):
        changed, taken = table.changed(), {entry.name for entry in table.entries(SPARK)} | {"task"}
        if local := [name for name in changed if name not in taken]:
            raise InputError(f"`{local[0]}={changed[local[0]]!r}` is not available on Spark")
    if asked.model not in (None, AUTO) and not architecture(asked.model).on_spark:
        raise InputError(f"`model={asked.model!r}` is not available on Spark")
