"""The Spark ML estimators."""

from typing import Any, ClassVar, Self

from pyspark.ml import Estimator
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasLabelCol, HasWeightCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame, functions

from factorloom._fm.models.base import architecture, family
from factorloom._fm.params import COLUMN_LISTS, TABLES
from factorloom._runtime.parameters import SPARK
from factorloom._runtime.wording import Message
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader, FrameSource, column_named
from factorloom.spark._fitting import fit
from factorloom.spark._model import ClickModel, OutputColumns


class _SparkEstimator(
    Estimator,
    HasLabelCol,
    HasWeightCol,
    OutputColumns,
    DefaultParamsReadable,
    DefaultParamsWritable,
):
    """Parameters are keywords, named as in the scikit-learn estimators. One left unset is chosen from the data.

    Spark ML's names for columns work too: `labelCol`, `weightCol`, and those of the columns that the model adds.
    """

    _family: ClassVar[str]
    _task: ClassVar[str]

    def __init__(self, **parameters: Any) -> None:
        super().__init__()
        self.setParams(**parameters)

    def setParams(self, **parameters: Any) -> "_SparkEstimator":
        """Set parameters by name."""
        if unknown := [name for name in parameters if not self.hasParam(name)]:
            names = ", ".join(param.name for param in self.params)
            raise InputError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}; it takes {names}"
            )
        return self._set(**parameters)

    def setLabelCol(self, value: str) -> Self:
        return self._set(labelCol=value)

    def setWeightCol(self, value: str) -> Self:
        return self._set(weightCol=value)

    def fit(self, dataset: DataFrame, params: Any = None, *, valid: DataFrame | None = None) -> Any:
        """Train on a raw DataFrame. `valid` holds rows to validate on, in place of a random hold-out."""
        if valid is None:
            return super().fit(dataset, params)
        return (self.copy(params) if params else self)._fit(dataset, valid)

    def _fit(self, dataset: DataFrame, valid: DataFrame | None = None) -> ClickModel:
        given = {
            param.name: value
            for param, value in self.extractParamMap().items()
            if value is not None
        }
        for ours, sparks in (("label", "labelCol"), ("weight", "weightCol")):
            if (
                self.isSet(sparks)
                and sparks in given
                and given.setdefault(ours, given[sparks]) != given[sparks]
            ):
                raise InputError(f"{ours} and {sparks} name different columns; give one of them")
        names = [name for name in family(self._family) if architecture(name).on_spark]
        if given.setdefault("model", names[0]) not in names:
            choices = " or ".join(map(repr, names))
            raise InputError(f"{type(self).__name__} takes model={choices}, not {given['model']!r}")
        if "valid" in given:
            if valid is not None:
                raise InputError(
                    Message(
                        "give validation rows either by the column `valid` or to fit, and not both"
                    )
                )
            dataset, valid = _split(dataset, given["valid"])
        given |= {name: [given[name]] for name in COLUMN_LISTS if isinstance(given.get(name), str)}
        settings, roles, run, sharding = (
            table.of(given | {"task": self._task}) for table in TABLES
        )
        validation = (
            None if valid is None else FrameSource(valid, FrameReader("the validation data"))
        )
        fitted = fit(FrameSource(dataset), roles, settings, run, sharding, validation)  # type: ignore[arg-type]
        return self._copyValues(ClickModel(fitted.model))


def _split(dataset: DataFrame, column: str) -> tuple[DataFrame, DataFrame]:
    """The rows in which a column is not true, and those in which it is; both without that column."""
    name = FrameSource(dataset).fields([column])[0].name
    marked = functions.coalesce(column_named(name).cast("boolean"), functions.lit(False))
    return dataset.where(~marked).drop(name), dataset.where(marked).drop(name)


for _entry in (entry for table in TABLES for entry in table.entries(SPARK)):
    setattr(
        _SparkEstimator,
        _entry.name,
        Param(Params._dummy(), _entry.name, _entry.about.documentation),
    )


class FMClassifier(_SparkEstimator):
    """A factorization machine for two classes."""

    _family, _task = "FM", "classification"


class FMRegressor(_SparkEstimator):
    """A factorization machine for ratings and other quantities."""

    _family, _task = "FM", "regression"


class FFMClassifier(_SparkEstimator):
    """A field-aware factorization machine for two classes."""

    _family, _task = "FFM", "classification"


class FFMRegressor(_SparkEstimator):
    """A field-aware factorization machine for ratings and other quantities."""

    _family, _task = "FFM", "regression"


for _class in (FMClassifier, FMRegressor, FFMClassifier, FFMRegressor):
    _class.__module__ = (
        "factorloom.spark"  # A saved pipeline names its classes, so they go by their public names.
    )
