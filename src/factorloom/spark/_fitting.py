"""From a DataFrame to a fitted click model."""

import contextlib
import dataclasses

from pyspark.sql import DataFrame, functions

from factorloom._click.data.sources import Source
from factorloom._click.data.target import LabelReader
from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.model import FittedModel
from factorloom._click.models.base import architecture
from factorloom._click.params import AUTO, Roles, Settings, Sharding
from factorloom._click.record import Fit, announce, asked_record, training_record
from factorloom._click.solvers.adagrad import first_weights, plan
from factorloom._click.solvers.shrinkage import constant_score, warn_of_shrinkage
from factorloom._click.solvers.smoothing import Smoother
from factorloom._click.training_data import ROWS_FOR_A_HOLDOUT, holdout_share
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.parameters import SPARK
from factorloom._runtime.run import Run
from factorloom.errors import InputError, TrainingError
from factorloom.spark import _shards
from factorloom.spark._batches import FrameReader
from factorloom.spark._coding import coded
from factorloom.spark._floor import enforce_floor
from factorloom.spark._pilot import VALID, outline
from factorloom.spark._rounds import Rounds
from factorloom.spark._session import cores, own_errors
from factorloom.spark._shipping import Shipping
from factorloom.spark._vocabulary import counted_fields

_LEAST_SHARD_ROWS = 10_000
_MOST_SHARD_CELLS = 100_000_000
_MOST_BLIND_ROUNDS = 20


def fit(
    train: DataFrame,
    roles: Roles,
    asked: Settings,
    run: Run,
    sharding: Sharding,
    valid: DataFrame | None = None,
    reading: FrameReader = FrameReader(),  # noqa: B008
) -> Fit:
    check_settings(roles, asked)
    asked = dataclasses.replace(asked, model=None) if asked.model == AUTO else asked
    header, seed = reading.header(train), run.random_state
    ignored = header.require(roles.ignore)
    columns = [column for column in header.columns if column not in ignored]
    frame = train.select(*reading.cells(train, columns), functions.lit(False).alias(VALID))
    with own_errors(), run.workers() as workers, contextlib.ExitStack() as cached:
        rows, valid_rows = frame.count(), 0 if valid is None else valid.count()
        if not rows or (valid is not None and not valid_rows):
            raise InputError(f"{reading.name} has no rows to {'validate on' if rows else 'learn from'}")
        both = frame
        if valid is not None:
            cells = dataclasses.replace(reading, name="the validation data").cells(valid, columns)
            both = frame.union(valid.select(*cells, functions.lit(True)))
        found = outline(both, rows + valid_rows, dataclasses.replace(roles, ignore=()), asked, seed, reading)
        target, settings = found.target, found.settings
        least = max(
            1, min(cores(train.sparkSession), rows // _LEAST_SHARD_ROWS), rows * len(columns) // _MOST_SHARD_CELLS
        )
        count, holding = sharding.partitions or least, valid is None and asked.early_stop and rows >= ROWS_FOR_A_HOLDOUT
        needed = [*(field.column for field in found.fields), *LabelReader(Source(header), target).columns, VALID]
        batches = coded(both.select(*reading.cells(both, list(dict.fromkeys(needed)))), found, reading).persist()
        cached.callback(batches.unpersist)
        fields, strays = counted_fields(batches, found, least, roles.max_features)
        encoder = TableEncoder.canonical(fields)
        shards = _shards.deal(
            batches, encoder, count, holding * holdout_share(rows), seed, found.largest_weight
        ).persist()
        cached.callback(shards.unpersist)
        learnt, held = _shards.totals(shards, count, encoder.n_features)
        if strays:
            warn(
                "{}: {:,} label(s) in column {!r} lie far from all the others, and were cut to their range of "
                "{:g} to {:g}".format(reading.name, strays, target.label, *found.label_range)
            )
        size = learnt.size + holding * held.size
        if target.is_classification:
            target = dataclasses.replace(target, mean=learnt.mean_label)
        announce(size, rows - size, target, found.roles)
        notice(f"Training on {count:,} partition(s).")
        if not (held.size or asked.epochs):
            settings = dataclasses.replace(settings, epochs=min(settings.epochs or 1, _MOST_BLIND_ROUNDS))
        weights = first_weights(settings, encoder, learnt, target.loss, seed, workers)
        weights.count_uses(learnt.counts)
        shipping = Shipping(shards, count)
        rounds = Rounds(shipping, learnt.size, weights, plan(settings, target.loss, seed), Smoother(encoder, learnt))
        history, best = rounds.train(validated=held.size > 0)
        floor = weights, constant_score(learnt.mean_label, target.link), target.loss
        share, loss = enforce_floor(shipping, "valid", *floor) if held.size else (1.0, None)
        if share < 1:
            best = dataclasses.replace(best, valid_loss=loss)
        elif holding and held.size:
            weights.count_uses(held.counts)
            rounds.learn_held_out()
        if (share := share * enforce_floor(shipping, "train", *floor)[0]) < 1:
            warn_of_shrinkage(reading.name, share)
    if not weights.is_finite():
        raise TrainingError("training diverged; lower `learning_rate` or raise `l2`")
    left_out = dict.fromkeys(ignored, "ignored") | found.left_out
    training = training_record(settings, found.min_count, seed, target, history, best)
    training |= {"rows": size, "columns": header.columns, "left_out": left_out}
    training |= asked_record(asked, roles, run)
    return Fit(FittedModel(encoder, target, [weights], target.link, training), history)


def check_settings(roles: Roles, asked: Settings) -> None:
    for table in (roles, asked):
        changed, taken = table.changed(), {entry.name for entry in table.entries(SPARK)} | {"task"}
        if local := [name for name in changed if name not in taken]:
            raise InputError(f"`{local[0]}={changed[local[0]]!r}` is not available on Spark")
    if asked.model not in (None, AUTO) and not architecture(asked.model).on_spark:
        raise InputError(f"`model={asked.model!r}` is not available on Spark")
