"""Fitting a click model on a DataFrame.

1. One task reads a sample, and decides the columns' roles and the settings (`_pilot`).
2. One pass over all the rows counts their values (`_coding`).
3. The counts are summed into the encoder's vocabulary (`_vocabulary`).
4. The rows are encoded, and dealt into shards that stay on the executors (`_shards`).
5. In each round, every shard trains on its own rows, and the changes are merged (`_rounds`).
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from factorloom._click.notices import announce_data
from factorloom._click.record import FitResult, asked_record, used_settings
from factorloom._fm.data.dataset import ExampleTotals
from factorloom._fm.data.holdout import holdout_share
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.losses import get_link
from factorloom._fm.losses.links import LOG
from factorloom._fm.model import FittedModel
from factorloom._fm.models.base import architecture
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import AUTO, ClickColumns, Sharding, TrainingSettings
from factorloom._fm.solvers.adagrad import initial_weights, plan
from factorloom._fm.solvers.shrinkage import constant_biases, warn_of_shrinkage
from factorloom._fm.solvers.smoothing import Smoother
from factorloom._fm.training_data import MIN_ROWS_FOR_HOLDOUT, default_binning
from factorloom._fm.training_record import Epoch, TrainingRecord
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.parameters import SPARK
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom.errors import InputError, TrainingError
from factorloom.spark._batches import FrameSource
from factorloom.spark._coding import code_batches
from factorloom.spark._pilot import Outline, SizedSource, make_outline
from factorloom.spark._rounds import RoundTrainer
from factorloom.spark._session import count_cores, unwrapping_errors
from factorloom.spark._shards import ShardPlan, count_examples, make_shards
from factorloom.spark._shipping import ShardRunner
from factorloom.spark._shrinkage import match_total, shrink_on_shards
from factorloom.spark._vocabulary import build_encoder

_MIN_SHARD_ROWS = 10_000
_MAX_SHARD_CELLS = 100_000_000
_MAX_ROUNDS_WITHOUT_VALIDATION = 20
_ROWS_TO_CHECK = 10_000  # of the validation data, for values that training has not seen


@dataclass(frozen=True)
class _ShardedData:
    """The encoded rows on the executors, and what the driver knows of them."""

    name: str
    runner: ShardRunner
    encoder: TableEncoder
    target: Target
    train: ExampleTotals
    valid: ExampleTotals
    has_holdout: bool  # whether the validation rows were taken from the training data

    @property
    def n_rows(self) -> int:
        """The number of rows that the final model learns from."""
        return self.train.size + (self.valid.size if self.has_holdout else 0)


def fit(
    train: FrameSource,
    valid: FrameSource | None,
    *,
    columns: ClickColumns,
    asked: TrainingSettings,
    run: Run,
    sharding: Sharding,
) -> FitResult:
    """Fit a click model. Settings that `asked` leaves open are chosen from the data."""
    check_settings(columns, asked)
    if asked.model == AUTO:
        asked = dataclasses.replace(asked, model=None)
    header = train.header
    ignored = header.require(columns.ignore)
    names = [name for name in header.columns if name not in ignored]
    train.announce_zones(names)

    with unwrapping_errors():
        training_rows = _count_rows(train, names, "learn from")
        validation_rows = None
        if valid:
            shared_names = [name for name in names if valid.header.find(name)]
            validation_rows = _count_rows(valid, shared_names, "validate on")
        roles = dataclasses.replace(columns, ignore=())  # The ignored columns are not read at all.
        outline = make_outline(training_rows, validation_rows, roles, asked, run.random_state)
        for message in outline.warnings:
            warn(message)

        n_rows = training_rows.n_rows
        has_holdout = valid is None and asked.early_stop and n_rows >= MIN_ROWS_FOR_HOLDOUT
        n_parts = _default_n_shards(training_rows)
        shard_plan = ShardPlan(
            n_shards=sharding.partitions or n_parts,
            n_vocabulary_parts=n_parts,
            holdout_share=holdout_share(n_rows) if has_holdout else 0.0,
            seed=run.random_state,
        )
        outline = dataclasses.replace(outline, binning=default_binning(n_rows, columns))
        with _sharded(training_rows, valid, outline, shard_plan, columns.max_features) as data:
            announce_data(data.n_rows, n_rows - data.n_rows, data.target, outline.roles)
            notice(f"Training on {shard_plan.n_shards:,} partition(s).")
            settings = outline.settings
            if not (data.valid.size or asked.epochs):
                epochs = min(settings.epochs or 1, _MAX_ROUNDS_WITHOUT_VALIDATION)
                settings = dataclasses.replace(settings, epochs=epochs)
            heads, history, best = _train(data, settings, run)

    record = TrainingRecord(
        rows=data.n_rows,
        columns=header.columns,
        left_out=dict.fromkeys(ignored, "ignored") | outline.left_out,
        asked=asked_record(asked, columns, run),
        settings=used_settings(settings, outline.min_count, run.random_state),
    )
    record = record.with_epochs(data.target, history, best)
    model = FittedModel(data.encoder, data.target, heads, data.target.link, record)
    return FitResult(model, history)


def check_settings(columns: ClickColumns, asked: TrainingSettings) -> None:
    """Refuse any setting that only a local fit supports."""
    template = "`{name}={value!r}` is not available on Spark"
    for table in (columns, asked):
        supported = {entry.name for entry in table.entries(SPARK)} | {"task"}
        for name, value in table.changed().items():
            if name not in supported:
                raise InputError(Message(template, name=name, value=value))
    if asked.model not in (None, AUTO) and not architecture(asked.model).on_spark:
        raise InputError(Message(template, name="model", value=asked.model))


def _count_rows(source: FrameSource, columns: list[str], purpose: str) -> SizedSource:
    n_rows = source.frame.count()
    if not n_rows:
        raise InputError(f"{source.reader.name} has no rows to {purpose}")
    return SizedSource(source, columns, n_rows)


def _default_n_shards(train: SizedSource) -> int:
    """Return one shard for each core that would have enough rows, or more if memory needs it."""
    n_cores = count_cores(train.source.frame.sparkSession)
    for_speed = min(n_cores, train.n_rows // _MIN_SHARD_ROWS)
    for_memory = train.n_rows * len(train.columns) // _MAX_SHARD_CELLS
    return max(1, for_speed, for_memory)


@contextlib.contextmanager
def _sharded(
    train: SizedSource,
    valid: FrameSource | None,
    outline: Outline,
    shard_plan: ShardPlan,
    max_features: int | None,
) -> Iterator[_ShardedData]:
    """Encode the rows, and keep them on the executors until the `with` block ends."""
    name = train.source.reader.name
    with contextlib.ExitStack() as cleanup:
        coded = code_batches(train.source, outline).persist()
        cleanup.callback(coded.unpersist)
        n_parts = shard_plan.n_vocabulary_parts
        encoder, n_clipped = build_encoder(coded, outline, n_parts, max_features)
        if valid:
            _warn_of_unseen_values(valid, encoder)

        shards = make_shards(coded, valid, encoder, outline, shard_plan).persist()
        cleanup.callback(shards.unpersist)
        totals = count_examples(shards, shard_plan.n_shards, encoder.n_features)
        target = outline.target
        if n_clipped and train.sampled_share < 1:  # Otherwise the sample's warning counted all.
            low, high = outline.label_range
            warn(
                f"{name}: {n_clipped:,} label(s) in column {target.label!r} lie far from all the "
                f"others, and were cut to their range of {low:g} to {high:g}"
            )
        if target.is_binary:
            target = dataclasses.replace(target, mean=totals.train.mean_label)
        yield _ShardedData(
            name=name,
            runner=ShardRunner(shards, shard_plan.n_shards),
            encoder=encoder,
            target=target,
            train=totals.train,
            valid=totals.valid,
            has_holdout=shard_plan.holdout_share > 0,
        )


def _warn_of_unseen_values(valid: FrameSource, encoder: TableEncoder) -> None:
    unknown = UnknownCounts()
    for batch in valid.head(encoder.columns, _ROWS_TO_CHECK):
        encoder.encode(batch, unknown)
    encoder.warn_of_unknown(unknown, valid.reader.name)


def _train(
    data: _ShardedData, settings: TrainingSettings, run: Run
) -> tuple[list[Weights], list[Epoch], Epoch]:
    """Return the trained weights, the record of every round, and the round that was kept."""
    loss = data.target.loss
    seed = run.random_state
    with run.workers() as workers:
        heads = initial_weights(settings, data.encoder, data.train, data.target, seed, workers)
    for head in heads:
        head.add_counts(data.train.counts)
    trainer = RoundTrainer(
        data.runner,
        n_rows=data.train.size,
        heads=heads,
        plan=plan(settings, loss, seed),
        after_round=Smoother(data.encoder, data.train),
    )
    history, best = trainer.train(has_validation=data.valid.size > 0)

    constant = constant_biases(data.target, data.train, data.target.link)
    shrink_factor = 1.0
    if data.valid.size:
        shrink_factor, valid_loss = shrink_on_shards(data.runner, "valid", heads, constant, loss)
        if shrink_factor < 1:
            best = dataclasses.replace(best, valid_loss=valid_loss)
        elif data.has_holdout:
            for head in heads:
                head.add_counts(data.valid.counts)
            trainer.train_on_holdout()
    shrink_factor *= shrink_on_shards(data.runner, "train", heads, constant, loss).factor
    if get_link(data.target.link) is LOG:
        match_total(data.runner, heads, data.has_holdout)
    if shrink_factor < 1:
        warn_of_shrinkage(data.name, shrink_factor)
    if not all(head.is_finite() for head in heads):
        raise TrainingError(Message("training diverged; lower `learning_rate` or raise `l2`"))
    return heads, history, best
