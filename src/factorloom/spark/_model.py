"""A fitted click model as a Spark ML model."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark import SparkContext
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param.shared import HasPredictionCol, HasProbabilityCol, HasRawPredictionCol
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import Column, DataFrame, functions

from factorloom._click.estimators import estimator_for
from factorloom._fm import model as local
from factorloom._fm.data.labels import ordered_classes
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._loading import open_model
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader, FrameSource
from factorloom.spark._session import require_classic
from factorloom.spark._values import shipped_for_good

_FILE = "model.safetensors"
_SCORE = "factorloom: score"
_TINY = 1e-300


class OutputColumns(HasPredictionCol, HasProbabilityCol, HasRawPredictionCol):
    """The names of the columns that a model adds. As in Spark ML, an empty name leaves its column out."""

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def setProbabilityCol(self, value: str) -> Self:
        return self._set(probabilityCol=value)

    def setRawPredictionCol(self, value: str) -> Self:
        return self._set(rawPredictionCol=value)


class ClickModel(Model, OutputColumns, MLReadable, MLWritable):
    """Scores a raw DataFrame. Fitting gives one; so does `ClickModel(path)` or `ClickModel(fitted_estimator)`.

    `transform` adds `prediction`. For two classes that is the likelier one: itself if the classes are numbers, or else
    its place in `classes`. `probability` and `rawPrediction` are added too, in the order of `classes`.
    """

    __module__ = "factorloom.spark"

    def __init__(self, model: Any) -> None:
        super().__init__()
        model = (
            open_model(model)
            if isinstance(model, str | os.PathLike)
            else getattr(model, "_model", model)
        )
        if not (isinstance(model, local.FittedModel) and isinstance(model.encoder, TableEncoder)):
            raise InputError(
                "ClickModel takes a click model that was fitted on a table, or the path of its file"
            )
        self._model, self._columns = model, model.encoder.columns

    @property
    def classes(self) -> list[Any]:
        """The lesser class and the greater, whichever is positive, as Spark's evaluators expect."""
        return ordered_classes(self._model.target.classes, None)

    def to_local(self) -> Any:
        """The same model as a fitted scikit-learn estimator, whose `save` writes the usual model file."""
        return estimator_for(self._model)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader()

    def _transform(self, dataset: DataFrame) -> DataFrame:
        added = self._outputs(functions.col(_SCORE))
        _check_new_names([name for name, _ in added], dataset)
        return (
            dataset.withColumn(_SCORE, self._score(dataset)).withColumns(dict(added)).drop(_SCORE)
        )

    def _score(self, dataset: DataFrame) -> Column:
        """The predicted value, or the probability of the positive class."""
        source, names = FrameSource(dataset), self._columns
        cells = functions.struct(*source.cells(names))
        source.announce_zones(names)
        shipped = shipped_for_good(dataset.sparkSession, self._model)

        def predict(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
            model, reader, unknown = shipped.value, FrameReader(), UnknownCounts()
            for batch in reader.batches(map(pa.RecordBatch.from_struct_array, structs), names):
                rows = model.encoder.encode(batch, unknown)
                yield pa.array(model.predict_rows(rows).mean(axis=0, dtype=np.float64))
            model.encoder.warn_of_unknown(unknown, reader.name)

        # Spark would otherwise call it again for each output column.
        return functions.arrow_udf(predict, "double").asNondeterministic()(cells)  # type: ignore[call-overload]

    def _outputs(self, score: Column) -> list[tuple[str, Column]]:
        """The columns to add, after their names."""
        outputs = self._class_outputs(score) if self.classes else [(self.getPredictionCol(), score)]
        return [(name, column) for name, column in outputs if name]

    def _class_outputs(self, score: Column) -> list[tuple[str, Column]]:
        classes = self.classes
        chances = (
            [1 - score, score]
            if classes[1] == self._model.target.classes[1]
            else [score, 1 - score]
        )
        margin = functions.log(chances[1] + _TINY) - functions.log(chances[0] + _TINY)
        lesser, greater = (
            classes if all(type(label) in (int, float) for label in classes) else (0, 1)
        )
        likelier = functions.when(chances[1] > 0.5, float(greater)).otherwise(float(lesser))
        return [
            (self.getRawPredictionCol(), array_to_vector(functions.array(-margin, margin))),
            (self.getProbabilityCol(), array_to_vector(functions.array(*chances))),
            (self.getPredictionCol(), likelier),
        ]


def _check_new_names(names: list[str], dataset: DataFrame) -> None:
    """Spark replaces a column of the same name, and by default takes no notice of letter case."""
    case_matters = str(dataset.sparkSession.conf.get("spark.sql.caseSensitive")).lower() == "true"
    key_of = str if case_matters else str.lower
    keys = [key_of(name) for name in names]
    if len(set(keys)) < len(keys):
        raise InputError(f"the columns that the model adds need different names, not {names}")
    for column in dataset.columns:
        if key_of(column) in keys:
            raise InputError(f"the DataFrame already has a column {column!r}, which the model adds")


class _Writer(MLWriter):
    """A folder with Spark's metadata and the usual model file."""

    def __init__(self, model: ClickModel) -> None:
        super().__init__()
        self._model = model

    def saveImpl(self, path: str) -> None:
        require_classic(self.sparkSession, "saving a Spark model", "use `to_local().save(path)`")
        DefaultParamsWriter.saveMetadata(self._model, path, self.sparkSession)
        with tempfile.TemporaryDirectory() as folder:
            self._model._model.save(draft := Path(folder, _FILE))
            _copy(self.sc, _hadoop_path(draft), f"{path}/{_FILE}")


class _Reader(MLReader):
    def load(self, path: str) -> ClickModel:
        require_classic(
            self.sparkSession, "loading a Spark model", "use `ClickModel(path)` on a model file"
        )
        metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
        with tempfile.TemporaryDirectory() as folder:
            _copy(self.sc, f"{path}/{_FILE}", _hadoop_path(copy := Path(folder, _FILE)))
            model = ClickModel(copy)
        DefaultParamsReader.getAndSetParams(model._resetUid(metadata["uid"]), metadata)
        return model


def _hadoop_path(path: Path) -> str:
    """Hadoop takes a path as it is written, and would not decode a URL's %20."""
    return "file:///" + path.as_posix().lstrip("/")


def _copy(context: SparkContext, source: str, target: str) -> None:
    """Copy a file between any two file systems that Spark can reach."""
    hadoop, configuration = context._jvm.org.apache.hadoop.fs, context._jsc.hadoopConfiguration()  # type: ignore[union-attr]
    ends = [
        part
        for end in map(hadoop.Path, (source, target))
        for part in (end.getFileSystem(configuration), end)
    ]
    hadoop.FileUtil.copy(*ends, False, configuration)
