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
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, functions

from factorloom._click import model as local
from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.estimators import estimator_for
from factorloom._loading import open_model
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader
from factorloom.spark._session import require_classic, shipped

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

    `transform` adds `prediction`. For two classes that is the likelier one, as 0 or 1 unless the classes are numbers,
    and `probability` and `rawPrediction` are added too, as Spark's evaluators expect.
    """

    __module__ = "factorloom.spark"

    def __init__(self, model: Any) -> None:
        super().__init__()
        model = open_model(model) if isinstance(model, str | os.PathLike) else getattr(model, "_model", model)
        if not (isinstance(model, local.FittedModel) and isinstance(model.encoder, TableEncoder)):
            raise InputError("ClickModel takes a click model that was fitted on a table, or the path of its file")
        self._model, self._columns = model, model.encoder.columns

    def to_local(self) -> Any:
        """The same model as a fitted scikit-learn estimator, whose `save` writes the usual model file."""
        return estimator_for(self._model)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader()

    def _transform(self, dataset: DataFrame) -> DataFrame:
        own, columns = shipped(dataset.sparkSession, self._model), self._columns

        def predict(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
            model = own.value
            for batch in FrameReader().batches(pa.record_batch(struct.flatten(), columns) for struct in structs):
                yield pa.array(model.predict_rows(model.encoder.encode(batch)).mean(axis=0, dtype=np.float64))

        # Spark would otherwise call it again for each output column.
        scorer = functions.arrow_udf(predict, "double").asNondeterministic()  # type: ignore[call-overload]
        score = functions.col(_SCORE)
        added = {self.getPredictionCol(): score}
        if classes := self._model.target.classes:
            negative, positive = classes if all(type(label) in (int, float) for label in classes) else (0, 1)
            margin = functions.log(score + _TINY) - functions.log(1 - score + _TINY)
            added = {
                self.getRawPredictionCol(): array_to_vector(functions.array(-margin, margin)),
                self.getProbabilityCol(): array_to_vector(functions.array(1 - score, score)),
                self.getPredictionCol(): functions.when(score > 0.5, float(positive)).otherwise(float(negative)),
            }
        added.pop("", None)
        if clashes := [name for name in added if name in dataset.columns]:
            raise InputError(f"the DataFrame already has a column {clashes[0]!r}, which the model adds")
        scored = dataset.withColumn(_SCORE, scorer(functions.struct(*FrameReader().cells(dataset, columns))))
        return scored.withColumns(added).drop(_SCORE)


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
        require_classic(self.sparkSession, "loading a Spark model", "use `ClickModel(path)` on a model file")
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
    ends = [part for end in map(hadoop.Path, (source, target)) for part in (end.getFileSystem(configuration), end)]
    hadoop.FileUtil.copy(*ends, False, configuration)
