"""The Spark ML estimators."""

from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame, functions

from factorloom._click.params import Roles, Settings
from factorloom.errors import InputError
from factorloom.spark._batches import FrameReader
from factorloom.spark._fitting import fit
from factorloom.spark._model import ClickModel

_SETTINGS = ("model", "n_factors", "order", "min_count", "learning_rate", "l2", "epochs", "early_stop")
_COLUMN_LISTS = ("categorical", "numeric", "dates", "ignore")
_ROLES = ("label", "positive", "weight", "impressions", "multi", "max_features", "hash_buckets")
_FM_KIN = ("fm", "fwfm", "hofm", "linear")


def _param(name: str, summary: str) -> Param:
    return Param(Params._dummy(), name, summary)


class _Machine(Estimator, DefaultParamsReadable, DefaultParamsWritable):
    """Parameters are keywords, named as in the scikit-learn estimators. One left unset is chosen from the data."""

    _models: ClassVar[tuple[str, ...]]  # the first is the default
    _task: ClassVar[str]

    label = _param("label", "the label column; by default the one named like a label, or else the first")
    positive = _param("positive", "the positive class")
    weight = _param("weight", "the column of row weights")
    impressions = _param("impressions", "the column of how often each row was shown; the label then counts clicks")
    valid = _param("valid", "a boolean column that is true in the rows to validate on")
    categorical = _param("categorical", "columns to treat as categories")
    numeric = _param("numeric", "columns to treat as quantities")
    dates = _param("dates", "columns to treat as dates")
    multi = _param("multi", "multi-valued columns with their separators")
    ignore = _param("ignore", "columns to leave out")
    min_count = _param("min_count", "values seen fewer times are pooled")
    max_features = _param("max_features", "keep only this many of the most frequent values")
    hash_buckets = _param("hash_buckets", "hash each category column into this many features")
    model = _param("model", "for the FM estimators: fm, fwfm, hofm or linear")
    n_factors = _param("n_factors", "the length of each factor vector")
    order = _param("order", "the highest order of cross in hofm")
    learning_rate = _param("learning_rate", "AdaGrad's step")
    l2 = _param("l2", "the penalty for each use of a feature")
    epochs = _param("epochs", "the most rounds")
    early_stop = _param("early_stop", "stop when the validation loss stops falling, and keep the best round")
    partitions = _param("partitions", "how many shards learn side by side")
    random_state = _param("random_state", "the seed")

    def __init__(self, **parameters: Any) -> None:
        super().__init__()
        self.setParams(**parameters)

    def setParams(self, **parameters: Any) -> "_Machine":
        """Set parameters by name."""
        if unknown := [name for name in parameters if not self.hasParam(name)]:
            names = ", ".join(param.name for param in self.params)
            raise InputError(f"{type(self).__name__} has no parameter {unknown[0]!r}; it takes {names}")
        return self._set(**parameters)

    def fit(self, dataset: DataFrame, params: Any = None, *, valid: DataFrame | None = None) -> Any:
        """Train on a raw DataFrame. `valid` holds rows to validate on, in place of a random hold-out."""
        if valid is None:
            return super().fit(dataset, params)
        return (self.copy(params) if params else self)._fit(dataset, valid)

    def _fit(self, dataset: DataFrame, valid: DataFrame | None = None) -> ClickModel:
        given = {param.name: value for param, value in self.extractParamMap().items() if value is not None}
        if given.setdefault("model", self._models[0]) not in self._models:
            choices = " or ".join(map(repr, self._models))
            raise InputError(f"{type(self).__name__} takes model={choices}, not {given['model']!r}")
        if "valid" in given:
            if valid is not None:
                raise InputError("give validation rows either by the column `valid` or to fit, and not both")
            marked = functions.coalesce(FrameReader().cells(dataset, [given["valid"]])[0], functions.lit(False))
            dataset, valid = (dataset.where(marked == side).drop(given["valid"]) for side in (False, True))
        lists = {name: given[name] for name in _COLUMN_LISTS if name in given}
        roles = {name: [names] if isinstance(names, str) else names for name, names in lists.items()}
        roles |= {name: given[name] for name in _ROLES if name in given}
        roles |= {"positive": str(given["positive"])} if "positive" in given else {}
        settings = Settings(
            **{name: given[name] for name in _SETTINGS if name in given}, seed=given.get("random_state", 0)
        )
        return ClickModel(fit(dataset, Roles(task=self._task, **roles), settings, valid, given.get("partitions")).model)  # type: ignore[arg-type]


class FMClassifier(_Machine):
    """A factorization machine for two classes."""

    _models, _task = _FM_KIN, "classification"


class FMRegressor(_Machine):
    """A factorization machine for ratings and other quantities."""

    _models, _task = _FM_KIN, "regression"


class FFMClassifier(_Machine):
    """A field-aware factorization machine for two classes."""

    _models, _task = ("ffm",), "classification"


class FFMRegressor(_Machine):
    """A field-aware factorization machine for ratings and other quantities."""

    _models, _task = ("ffm",), "regression"


for _class in (FMClassifier, FMRegressor, FFMClassifier, FFMRegressor):
    _class.__module__ = "factorloom.spark"  # A saved pipeline names its classes, so they go by their public names.
