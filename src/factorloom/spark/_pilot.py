"""The pilot sample, from which one task decides the roles, the classes and the settings."""

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
from pyspark.sql import DataFrame, functions

from factorloom._click.model_choice import choose_model
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.fields import COARSE, Binning, Field
from factorloom._fm.encoding.offset import Offset
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._fm.solvers.adagrad import AdaGrad
from factorloom._fm.solvers.defaults import sums_items
from factorloom._fm.training_data import TrainingData
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import message_of
from factorloom._tables import Batch
from factorloom.errors import FactorloomWarning
from factorloom.spark._batches import FrameSource
from factorloom.spark._packets import Packet, collect, group_by_key, map_packets

SAMPLE_ROWS = 200_000
_SAMPLE_CELLS = 3_000_000
_RANDOM_COLUMN = "factorloom: draw"
_TRAIN_KEY = 0
_VALID_KEY = 1


class SizedSource(NamedTuple):
    """A source, the columns to read from it, and its number of rows."""

    source: FrameSource
    columns: Sequence[str]
    n_rows: int

    @property
    def sampled_share(self) -> float:
        sample_rows = min(SAMPLE_ROWS, _SAMPLE_CELLS / max(1, len(self.columns)))
        return min(1.0, sample_rows / self.n_rows)


@dataclass(frozen=True)
class Outline:
    """Everything that was decided from the sample."""

    target: Target
    fields: list[Field]  # with no values yet
    roles: dict[str, list[str]]
    left_out: dict[str, str]
    settings: TrainingSettings  # with none left open
    min_count: int
    label_range: list[float]  # without outliers
    largest_weight: float
    sums_items: bool
    spellings: dict[str, Spelling]  # in the sample, for each column that keeps them
    warnings: list[str]  # from reading the sample, for the driver to show
    offset: Offset | None
    binning: Binning = COARSE


def make_outline(
    train: SizedSource,
    valid: SizedSource | None,
    columns: ClickColumns,
    asked: TrainingSettings,
    seed: int,
) -> Outline:
    """Gather a sample of the rows in one task, and return what that task decides."""
    samples = _draw_sample(train, _TRAIN_KEY, seed)
    readers = {_TRAIN_KEY: train.source.reader}
    if valid:
        samples = samples.union(_draw_sample(valid, _VALID_KEY, seed))
        readers[_VALID_KEY] = valid.source.reader
    has_all_rows = train.sampled_share == 1
    name_suffix = " (rows in random order)" if has_all_rows else " (a sample)"

    def study(packets: Iterator[Packet]) -> Iterator[Packet]:
        sources = {}
        for key, parts in group_by_key(packets).items():
            cells = pl.concat(parts).sort(_RANDOM_COLUMN).drop(_RANDOM_COLUMN)
            sources[key] = Source(readers[key].table(cells, name_suffix))
        outline = _study_sample(
            sources[_TRAIN_KEY],
            sources.get(_VALID_KEY),
            columns=columns,
            asked=asked,
            seed=seed,
            # The best settings for a part of the data may not be the best for all of it.
            may_search=has_all_rows,
        )
        yield Packet(0, 0, outline)

    return next(collect(map_packets(samples.repartition(1), study))).content


def _draw_sample(sized: SizedSource, key: int, seed: int) -> DataFrame:
    """Return packets of random rows. Each row keeps the random number that selected it.

    Packets let the training and validation samples share a DataFrame, whatever their types.
    """

    def to_packets(batches: Iterator[Batch]) -> Iterator[Packet]:
        return (Packet(key, 0, batch.cells) for batch in batches)

    frame = sized.source.frame.withColumn(_RANDOM_COLUMN, functions.rand(seed))
    frame = frame.where(functions.col(_RANDOM_COLUMN) < sized.sampled_share)
    sample = dataclasses.replace(sized.source, frame=frame)
    return sample.map_batches([*sized.columns, _RANDOM_COLUMN], to_packets)


def _study_sample(
    train: Source,
    valid: Source | None,
    *,
    columns: ClickColumns,
    asked: TrainingSettings,
    seed: int,
    may_search: bool,
) -> Outline:
    """Take the first steps of a local fit on the sample."""
    asked = choose_model(asked, train)
    columns = dataclasses.replace(columns, holdout="random")  # The sample has lost any order.
    with Workers(1) as workers:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FactorloomWarning)
            data = TrainingData(train, columns, valid, seed, workers, sums_items=sums_items(asked))
        builder = data.encoder_builder
        assert isinstance(builder, TableEncoderBuilder)
        solver = AdaGrad(data, asked, seed, workers)
        settings = solver.default_settings()
        # This refuses a table with nothing to learn.
        encoder = builder.build_encoder(1, workers, data.offset)
        if may_search and solver.can_search(settings):
            settings = solver.select().settings
    return Outline(
        target=data.target,
        fields=builder.empty_fields(),
        roles=builder.roles(),
        left_out=builder.left_out,
        settings=settings,
        min_count=data.min_count,
        label_range=data.label_range,
        largest_weight=data.largest_weight,
        sums_items=sums_items(asked),
        spellings=encoder.spellings,
        offset=encoder.offset,
        warnings=[
            message_of(warning.message)
            for warning in caught
            if isinstance(warning.message, FactorloomWarning)
        ],
    )
