"""One executor reads a random sample of the rows, and settles the roles, the classes and the settings from it."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, functions

from factorloom._click.data.sources import Source
from factorloom._click.data.target import Target
from factorloom._click.encoding.fields import Field
from factorloom._click.encoding.table_survey import TableSurvey
from factorloom._click.fit import with_model
from factorloom._click.params import Roles, Settings
from factorloom._click.solvers.adagrad import AdaGrad
from factorloom._click.training_data import TrainingData
from factorloom._runtime.threads import Workers
from factorloom.spark._batches import FrameReader

VALID = "factorloom: valid"  # The column that is true in rows to validate on.
SAMPLE_ROWS = 200_000
_SAMPLE_CELLS = 3_000_000
_DRAW = "factorloom: draw"


@dataclass(frozen=True)
class Outline:
    target: Target
    fields: list[Field]  # with no values yet
    roles: dict[str, list[str]]
    left_out: dict[str, str]
    settings: Settings  # all chosen
    min_count: int
    label_range: list[float]  # without strays
    largest_weight: float


def outline(frame: DataFrame, rows: int, roles: Roles, asked: Settings, seed: int, reading: FrameReader) -> Outline:
    """`frame` has the user's columns, `VALID`, and this many rows."""
    share = min(SAMPLE_ROWS, _SAMPLE_CELLS / len(frame.columns)) / rows

    def survey(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        cells = pl.DataFrame(pa.Table.from_batches(list(records))).drop(_DRAW)
        found = _survey(cells, share >= 1, roles, asked, seed, reading)
        yield pa.record_batch({"outline": [pickle.dumps(found)]})

    sample = frame.withColumn(_DRAW, functions.rand(seed)).where(functions.col(_DRAW) < share)
    found = sample.repartition(1).sortWithinPartitions(_DRAW).mapInArrow(survey, "outline binary").collect()
    return pickle.loads(found[0].outline)


def _survey(
    cells: pl.DataFrame, whole: bool, roles: Roles, asked: Settings, seed: int, reading: FrameReader
) -> Outline:
    """Settings are compared only if the sample is the whole data: what suits a part may not suit the rest."""
    train, valid = (cells.filter(pl.col(VALID) == side).drop(VALID) for side in (False, True))
    part = " (rows in random order)" if whole else " (a sample)"
    with Workers(1) as workers:
        held = Source(reading.table(valid, part)) if valid.height else None
        data = TrainingData(Source(reading.table(train, part)), roles, held, seed, workers)
        solver = AdaGrad(data, with_model(asked, data.source), seed, workers)
        settings, survey = solver.first_choice(), data.survey
        survey.build(1, workers)  # It refuses a table with nothing to learn from.
        if whole and solver.can_search(settings):
            settings = solver.select().settings
    assert isinstance(survey, TableSurvey)
    found = data.min_count, data.label_range, data.largest_weight
    return Outline(data.target, survey.outline(), survey.roles(), survey.left_out, settings, *found)
