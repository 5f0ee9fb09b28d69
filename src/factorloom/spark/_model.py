"""A fitted click model as a Spark ML model."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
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
from factorloom._fm.data.labels import ordered_classes
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.model import FittedModel
from factorloom._loading import open_model
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader, FrameSource
from factorloom.spark._broadcast import broadcast_for_session
from factorloom.spark._session import require_classic

_FILE = "model.safetensors"
_SCORE = "factorloom: score"
_TINY = 1e-300  # It keeps the logarithm of a probability finite.


class OutputColumns(HasPredictionCol, HasProbabilityCol, HasRawPredictionCol):
    """The names of the columns that a model adds. As in Spark ML, an empty name omits a column."""

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def setProbabilityCol(self, value: str) -> Self:
        return self._set(probabilityCol=value)

    def setRawPredictionCol(self, value: str) -> Self:
        return self._set(rawPredictionCol=value)


class ClickModel(Model, OutputColumns, MLReadable, MLWritable):
    """Scores a raw DataFrame. It comes from a fit, or from a path or a fitted local estimator.

    `transform` adds `prediction`. For a classifier, that is the likeliest class if the classes are
    numbers, and otherwise that class's position in `classes`. A classifier also adds `probability`
    and `rawPrediction`, in the order of `classes`.
    """

    __module__ = "factorloom.spark"

    def __init__(self, model: Any) -> None:
        super().__init__()
        if isinstance(model, str | os.PathLike):
            model = open_model(model)
        else:
            model = getattr(model, "_model", model)
        if not (isinstance(model, FittedModel) and isinstance(model.encoder, TableEncoder)):
            raise InputError(
                "ClickModel takes a click model that was fitted on a table, or the path of its file"
            )
        self._model = model
        self._columns = model.encoder.columns

    @property
    def classes(self) -> list[Any]:
        """The classes in ascending order, whichever of two is positive, as Spark expects."""
        return ordered_classes(self._model.target.classes, None)

    def to_local(self) -> Any:
        """Return the model as a scikit-learn estimator, whose `save` writes the usual file."""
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
        """Return the predicted value, or the probability of the positive class or of each."""
        source = FrameSource(dataset)
        names = self._columns
        cells = functions.struct(*source.cells(names))
        source.announce_zones(names)
        shared_model = broadcast_for_session(dataset.sparkSession, self._model)

        def predict(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
            model = shared_model.value
            reader = FrameReader()
            unknown = UnknownCounts()
            for batch in reader.batches(map(pa.RecordBatch.from_struct_array, structs), names):
                rows = model.encoder.encode(batch, unknown)
                predictions = model.predict_rows(rows)
                if model.target.is_multiclass:
                    starts = np.arange(rows.size + 1) * model.target.n_heads
                    yield pa.ListArray.from_arrays(starts, predictions.ravel())
                else:
                    yield pa.array(predictions)
            model.encoder.warn_of_unknown(unknown, reader.name)

        result = "array<double>" if self._model.target.is_multiclass else "double"
        # Unless it is marked as nondeterministic, Spark calls it again for each output column.
        return functions.arrow_udf(predict, result).asNondeterministic()(cells)  # type: ignore[call-overload]

    def _outputs(self, score: Column) -> list[tuple[str, Column]]:
        """Return the name and the value of each column to add."""
        outputs = [(self.getPredictionCol(), score)]
        if self._model.target.is_multiclass:
            outputs = self._many_class_outputs(score)
        elif self.classes:
            outputs = self._class_outputs(score)
        return [(name, column) for name, column in outputs if name]

    def _class_outputs(self, score: Column) -> list[tuple[str, Column]]:
        classes = self.classes
        positive_class = self._model.target.classes[1]
        probabilities = [1 - score, score] if classes[1] == positive_class else [score, 1 - score]
        logit = functions.log(probabilities[1] + _TINY) - functions.log(probabilities[0] + _TINY)
        are_numbers = all(type(label) in (int, float) for label in classes)
        first, second = classes if are_numbers else (0, 1)
        likelier = functions.when(probabilities[1] > 0.5, float(second)).otherwise(float(first))
        return [
            (self.getRawPredictionCol(), array_to_vector(functions.array(-logit, logit))),
            (self.getProbabilityCol(), array_to_vector(functions.array(*probabilities))),
            (self.getPredictionCol(), likelier),
        ]

    def _many_class_outputs(self, probabilities: Column) -> list[tuple[str, Column]]:
        classes = self.classes
        position = functions.array_position(probabilities, functions.array_max(probabilities)) - 1
        are_numbers = all(type(label) in (int, float) for label in classes)
        names = map(float, classes if are_numbers else range(len(classes)))
        logs = functions.transform(probabilities, lambda each: functions.log(each + _TINY))
        return [
            (self.getRawPredictionCol(), array_to_vector(logs)),
            (self.getProbabilityCol(), array_to_vector(probabilities)),
            (self.getPredictionCol(), functions.array(*map(functions.lit, names))[position]),
        ]


def _check_new_names(names: list[str], dataset: DataFrame) -> None:
    """Refuse names that would replace a column. By default, Spark ignores letter case."""
    case_matters = str(dataset.sparkSession.conf.get("spark.sql.caseSensitive")).lower() == "true"
    key_of = str if case_matters else str.lower
    keys = [key_of(name) for name in names]
    if len(set(keys)) < len(keys):
        raise InputError(f"the columns that the model adds need different names, not {names}")
    for column in dataset.columns:
        if key_of(column) in keys:
            raise InputError(f"the DataFrame already has a column {column!r}, which the model adds")


class _Writer(MLWriter):
    """Writes a folder with Spark's metadata and the usual model file."""

    def __init__(self, model: ClickModel) -> None:
        super().__init__()
        self._model = model

    def saveImpl(self, path: str) -> None:
        require_classic(self.sparkSession, "saving a Spark model", "use `to_local().save(path)`")
        DefaultParamsWriter.saveMetadata(self._model, path, self.sparkSession)
        with tempfile.TemporaryDirectory() as folder:
            local_file = Path(folder, _FILE)
            self._model._model.save(local_file)
            _copy(self.sc, _hadoop_path(local_file), f"{path}/{_FILE}")


class _Reader(MLReader):
    def load(self, path: str) -> ClickModel:
        require_classic(
            self.sparkSession, "loading a Spark model", "use `ClickModel(path)` on a model file"
        )
        metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
        with tempfile.TemporaryDirectory() as folder:
            local_file = Path(folder, _FILE)
            _copy(self.sc, f"{path}/{_FILE}", _hadoop_path(local_file))
            model = ClickModel(local_file)
        DefaultParamsReader.getAndSetParams(model._resetUid(metadata["uid"]), metadata)
        return model


def _hadoop_path(path: Path) -> str:
    """Return a file's URL with no escapes, because Hadoop would not decode a %20."""
    return "file:///" + path.as_posix().lstrip("/")


def _copy(context: Any, source: str, target: str) -> None:
    """Copy a file between any two file systems that a SparkContext can reach."""
    hadoop = context._jvm.org.apache.hadoop.fs
    configuration = context._jsc.hadoopConfiguration()
    source_path = hadoop.Path(source)
    target_path = hadoop.Path(target)
    delete_source = False
    hadoop.FileUtil.copy(
        source_path.getFileSystem(configuration),
        source_path,
        target_path.getFileSystem(configuration),
        target_path,
        delete_source,
        configuration,
    )
