"""One executor reads a random sample of the rows, and settles the roles, the classes and the settings from it."""

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
from pyspark.sql import DataFrame, functions

from factorloom._click.fit import with_model
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.fields import Field
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._fm.solvers.adagrad import AdaGrad
from factorloom._fm.solvers.defaults import sums_items
from factorloom._fm.training_data import TrainingData
from factorloom._runtime.threads import Workers
from factorloom._tables import Batch
from factorloom.errors import FactorloomWarning
from factorloom.spark._batches import FrameReader, FrameSource
from factorloom.spark._messages import Message, answered, by_key, collected

SAMPLE_ROWS = 200_000
_SAMPLE_CELLS = 3_000_000
_DRAW = "factorloom: draw"
_TRAIN, _VALID = 0, 1  # keys


class Counted(NamedTuple):
    """A source, the columns to read from it, and its number of rows."""

    source: FrameSource
    columns: Sequence[str]
    rows: int

    @property
    def sampled_share(self) -> float:
        return min(1.0, min(SAMPLE_ROWS, _SAMPLE_CELLS / max(1, len(self.columns))) / self.rows)


@dataclass(frozen=True)
class Outline:
    target: Target
    fields: list[Field]  # with no values yet
    roles: dict[str, list[str]]
    left_out: dict[str, str]
    settings: TrainingSettings  # all chosen
    min_count: int
    label_range: list[float]  # without strays
    largest_weight: float
    sums_items: bool
    spellings: dict[str, Spelling]  # of the sample, for each column that keeps them
    warnings: list[str]  # from reading the sample, for the driver to give


def outline(
    train: Counted, valid: Counted | None, roles: ClickColumns, asked: TrainingSettings, seed: int
) -> Outline:
    samples, readers = _sample(train, _TRAIN, seed), {_TRAIN: train.source.reader}
    if valid:
        samples = samples.union(_sample(valid, _VALID, seed))
        readers[_VALID] = valid.source.reader
    whole = train.sampled_share == 1

    def survey(messages: Iterator[Message]) -> Iterator[Message]:
        sources = {
            key: _source_of(parts, readers[key], whole) for key, parts in by_key(messages).items()
        }
        yield Message(
            0, 0, _survey(sources[_TRAIN], sources.get(_VALID), whole, roles, asked, seed)
        )

    return next(collected(answered(samples.repartition(1), survey))).content


def _sample(counted: Counted, key: int, seed: int) -> DataFrame:
    """Messages with random rows, each beside the number that drew it. Each source keeps its own column types."""

    def send(batches: Iterator[Batch]) -> Iterator[Message]:
        return (Message(key, 0, batch.cells) for batch in batches)

    drawn = counted.source.frame.withColumn(_DRAW, functions.rand(seed))
    sample = dataclasses.replace(
        counted.source, frame=drawn.where(functions.col(_DRAW) < counted.sampled_share)
    )
    return sample.messages([*counted.columns, _DRAW], send)


def _source_of(parts: list[pl.DataFrame], reader: FrameReader, whole: bool) -> Source:
    cells = pl.concat(parts).sort(_DRAW).drop(_DRAW)
    return Source(reader.table(cells, " (rows in random order)" if whole else " (a sample)"))


def _survey(
    train: Source,
    valid: Source | None,
    whole: bool,
    roles: ClickColumns,
    asked: TrainingSettings,
    seed: int,
) -> Outline:
    """Settings are compared only if the sample is the whole data: what suits a part may not suit the rest."""
    asked = with_model(asked, train)
    with Workers(1) as workers:
        with warnings.catch_warnings(
            record=True, action="always", category=FactorloomWarning
        ) as caught:
            data = TrainingData(train, roles, valid, seed, workers, sums_items=sums_items(asked))
        survey = data.encoder_builder
        assert isinstance(survey, TableEncoderBuilder)
        solver = AdaGrad(data, asked, seed, workers)
        settings = solver.default_settings()
        encoder = survey.build_encoder(1, workers)  # It refuses a table with nothing to learn from.
        if whole and solver.can_search(settings):
            settings = solver.select().settings
    return Outline(
        target=data.target,
        fields=survey.empty_fields(),
        roles=survey.roles(),
        left_out=survey.left_out,
        settings=settings,
        min_count=data.min_count,
        label_range=data.label_range,
        largest_weight=data.largest_weight,
        sums_items=sums_items(asked),
        spellings=encoder.spellings,
        warnings=[str(each.message) for each in caught or () if each.category is FactorloomWarning],
    )
