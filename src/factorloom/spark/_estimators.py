"""The Spark ML estimators."""

from typing import Any, ClassVar, Self

from pyspark.ml import Estimator
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasLabelCol, HasWeightCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame, functions

from factorloom._fm.models.base import architecture, family
from factorloom._fm.params import COLUMN_LISTS, TABLES, ClickColumns, Sharding, TrainingSettings
from factorloom._runtime.parameters import SPARK
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader, FrameSource, column_named
from factorloom.spark._fitting import fit
from factorloom.spark._model import ClickModel, OutputColumns

_SPARK_ML_NAMES = {"label": "labelCol", "weight": "weightCol"}


class _SparkEstimator(
    Estimator,
    HasLabelCol,
    HasWeightCol,
    OutputColumns,
    DefaultParamsReadable,
    DefaultParamsWritable,
):
    """Parameters are keywords, named as in the scikit-learn estimators.

    A parameter that is not set is chosen from the data. Spark ML's names for columns work too:
    `labelCol`, `weightCol`, and those of the columns that the model adds.
    """

    _family: ClassVar[str]
    _task: ClassVar[str]

    def __init__(self, **parameters: Any) -> None:
        super().__init__()
        self.setParams(**parameters)

    def setParams(self, **parameters: Any) -> "_SparkEstimator":
        """Set parameters by name."""
        for name in parameters:
            if not self.hasParam(name):
                known = ", ".join(param.name for param in self.params)
                raise InputError(
                    f"{type(self).__name__} has no parameter {name!r}; it takes {known}"
                )
        return self._set(**parameters)

    def setLabelCol(self, value: str) -> Self:
        return self._set(labelCol=value)

    def setWeightCol(self, value: str) -> Self:
        return self._set(weightCol=value)

    def fit(self, dataset: DataFrame, params: Any = None, *, valid: DataFrame | None = None) -> Any:
        """Train on a raw DataFrame. `valid` has rows to validate on, in place of a hold-out."""
        if valid is None:
            return super().fit(dataset, params)
        estimator = self.copy(params) if params else self
        return estimator._fit(dataset, valid)

    def _fit(self, dataset: DataFrame, valid: DataFrame | None = None) -> ClickModel:
        parameters = self._given_parameters()
        if "valid" in parameters:
            if valid is not None:
                raise InputError(
                    Message(
                        "give validation rows either by the column `valid` or to fit, and not both"
                    )
                )
            dataset, valid = _split_by_column(dataset, parameters["valid"])
        validation = None
        if valid is not None:
            validation = FrameSource(valid, FrameReader("the validation data"))
        result = fit(
            FrameSource(dataset),
            validation,
            columns=ClickColumns.of(parameters),
            asked=TrainingSettings.of(parameters),
            run=Run.of(parameters),
            sharding=Sharding.of(parameters),
        )
        return self._copyValues(ClickModel(result.model))

    def _given_parameters(self) -> dict[str, Any]:
        """Return the parameters that have values, under the scikit-learn estimators' names."""
        given = {
            param.name: value
            for param, value in self.extractParamMap().items()
            if value is not None
        }
        for name, spark_name in _SPARK_ML_NAMES.items():
            if self.isSet(spark_name) and spark_name in given:
                given.setdefault(name, given[spark_name])
                if given[name] != given[spark_name]:
                    raise InputError(
                        f"{name} and {spark_name} name different columns; give one of them"
                    )
        for name in COLUMN_LISTS:
            if isinstance(given.get(name), str):
                given[name] = [given[name]]

        models = [name for name in family(self._family) if architecture(name).on_spark]
        model = given.setdefault("model", models[0])
        if model not in models:
            choices = " or ".join(map(repr, models))
            raise InputError(f"{type(self).__name__} takes model={choices}, not {model!r}")
        return given | {"task": self._task}


def _split_by_column(dataset: DataFrame, column: str) -> tuple[DataFrame, DataFrame]:
    """Return the rows in which a column is not true, and those in which it is, without it."""
    name = FrameSource(dataset).fields([column])[0].name
    is_marked = functions.coalesce(column_named(name).cast("boolean"), functions.lit(False))
    return dataset.where(~is_marked).drop(name), dataset.where(is_marked).drop(name)


def _declare_parameters() -> None:
    """Add a Spark ML `Param` for each of the library's parameters that Spark supports."""
    for table in TABLES:
        for entry in table.entries(SPARK):
            param: Param = Param(Params._dummy(), entry.name, entry.about.documentation)
            setattr(_SparkEstimator, entry.name, param)


_declare_parameters()


class FMClassifier(_SparkEstimator):
    """A factorization machine for classes."""

    __module__ = "factorloom.spark"  # A saved pipeline records this name.
    _family = "FM"
    _task = "classification"


class FMRegressor(_SparkEstimator):
    """A factorization machine for ratings and other quantities."""

    __module__ = "factorloom.spark"
    _family = "FM"
    _task = "regression"


class FFMClassifier(_SparkEstimator):
    """A field-aware factorization machine for classes."""

    __module__ = "factorloom.spark"
    _family = "FFM"
    _task = "classification"


class FFMRegressor(_SparkEstimator):
    """A field-aware factorization machine for ratings and other quantities."""

    __module__ = "factorloom.spark"
    _family = "FFM"
    _task = "regression"
