"""The scikit-learn estimators."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.estimator_input import as_column, open_features, with_columns
from factorloom._click.explaining import Explainer, embedding_frames, strongest_crosses
from factorloom._click.fitting import fit
from factorloom._click.model import ClickModel
from factorloom._click.options import Roles, Settings
from factorloom._click.sources import Source
from factorloom._runtime.files import PathLike
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._tables import Table
from factorloom.errors import InputError

_ROLES = ("label", "weight", "impressions", "group", "holdout", "hash_buckets", "max_features")
_SETTINGS = (
    "solver",
    "n_factors",
    "order",
    "min_count",
    "learning_rate",
    "l2",
    "epochs",
    "early_stop",
    "negative_rate",
)
_MEAN: Callable[..., Any] = partial(np.mean, axis=0)

_PARAMETERS = """

    `X` may be a pandas, Polars or Arrow table, a NumPy array, a SciPy sparse matrix, or the path of a file. Text,
    missing values and unseen values need no preparation. A parameter left as None is chosen from the data.

    Parameters
    ----------
    n_factors : the length of each factor vector; 0 gives a linear model.
    model : for the FM estimators, "fm" (the default), "fwfm", "hofm", "poly2" or "linear".
    solver : "adagrad", or "gibbs" for FM.
    order : the highest order of cross in "hofm".
    learning_rate, l2 : AdaGrad's step, and the penalty for each use of a feature.
    epochs : the most passes over the data.
    early_stop : stop when the validation loss stops falling, and keep the best epoch.
    holdout : the rows that validate when `fit` is given none: "random", "last", or the name of a column of times.
    negative_rate : the share of negative rows to train on. Probabilities are corrected for it.
    categorical, numeric, dates, ignore : columns whose role should not be inferred.
    multi : multi-valued columns with their separators, as in {"genres": "|"}.
    label, weight, impressions, group : columns of `X` to use in place of `y`, `sample_weight` and `groups`.
    fields : the field of each column of a SciPy matrix, which FFM needs.
    min_count, max_features, hash_buckets : bounds on the vocabulary.
    threads : None for all cores. With 1, a seed gives the same model every time.
    random_state : the seed.
    verbose : show roles and progress on standard error.
    """


class _Machine(BaseEstimator):
    _models: ClassVar[tuple[str, ...]]  # the first is the default
    _task: ClassVar[str]
    _model: ClickModel

    def __init__(
        self,
        n_factors: int | None = None,
        *,
        model: str | None = None,
        solver: str = "adagrad",
        order: int = 3,
        learning_rate: float | None = None,
        l2: float | None = None,
        epochs: int | None = None,
        early_stop: bool = True,
        holdout: str = "random",
        negative_rate: float = 1.0,
        categorical: Sequence[str | int] | None = None,
        numeric: Sequence[str | int] | None = None,
        dates: Sequence[str | int] | None = None,
        multi: Mapping[str, str] | None = None,
        ignore: Sequence[str | int] | None = None,
        label: str | None = None,
        weight: str | None = None,
        impressions: str | None = None,
        group: str | None = None,
        fields: Sequence[int] | None = None,
        min_count: int | None = None,
        max_features: int | None = None,
        hash_buckets: int | None = None,
        threads: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None, valid: Any = None) -> Self:
        """Train a new model.

        `groups` names each row's query, for the ranking loss. `valid` is `(X, y)`, or rows that hold their own labels.
        """
        return self._fit(X, y, sample_weight, groups, valid, None, None)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Go on training with more rows, for `epochs` passes (one by default). New values join the vocabulary."""
        return self._fit(X, y, sample_weight, groups, None, classes, self.epochs or 1)

    def predict_row(self, row: Mapping[str, Any]) -> float:
        """For one raw row, the probability of the positive class or the predicted value. It takes microseconds."""
        if "_model" not in vars(self):
            check_is_fitted(self)
        return self._model.predict_row(row)

    def predict_deviation(self, X: Any) -> np.ndarray:
        """For a model from Gibbs sampling, the standard deviation of each probability, or of each row's value."""
        check_is_fitted(self)
        if len(self._model.members) < 2:
            raise InputError('only a model fitted with solver="gibbs" has a predictive deviation')
        return self._predictions(X, self._model.deviation)

    @fork_safe
    def explain(self, X: Any = None, top: int = 20, *, by_field: bool = False) -> pl.DataFrame:
        """The `top` terms of each row's score (0 for all), or without rows the model's strongest crosses."""
        check_is_fitted(self)
        if X is None:
            return strongest_crosses(self._model, top)
        source = Source(open_features(self, X, fitting=False))
        return pl.concat(Explainer(self._model).frames(source, top, by_field, self.threads))

    @fork_safe
    def embeddings(self, fields: Sequence[str] = ()) -> pl.DataFrame:
        """The weight and the vector of each value, of the named fields or of all."""
        check_is_fitted(self)
        return pl.concat(embedding_frames(self._model, [fields] if isinstance(fields, str) else fields))

    def describe(self) -> dict[str, Any]:
        """The roles, settings and validation loss, as `factorloom info` shows them."""
        check_is_fitted(self)
        return self._model.describe()

    @fork_safe
    def save(self, path: PathLike, *, optimiser: bool = True) -> None:
        """Write one safetensors file. Without the optimiser's state it is smaller, but cannot be trained further."""
        check_is_fitted(self)
        self._model.save(path, optimiser)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.sparse = self.fields is not None or (self.model or self._models[0]) not in ("ffm", "fwfm")
        return tags

    @fork_safe
    def _fit(self, X: Any, y: Any, weights: Any, groups: Any, valid: Any, classes: Any, passes: int | None) -> Self:
        earlier = vars(self).get("_model") if passes else None
        settings = self._settings()
        settings = dataclasses.replace(settings, epochs=passes, early_stop=False) if passes else settings
        table = open_features(self, X, fitting=earlier is None)
        if y is None and not self.label and not isinstance(X, str) and not hasattr(X, "__fspath__"):
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        name, classes = getattr(y, "name", None), earlier.target.classes if earlier else classes
        name = name if isinstance(name, str) and name else "label"
        labels, classes = (None, classes) if y is None else self._labels(y, classes)
        beside = {"weight": weights, "group": groups}
        beside = {side: as_column(values, side) for side, values in beside.items() if values is not None}
        source, names = with_columns(table, {name: labels, **beside})
        given: dict[str, Any] = {("label" if side == name else side): column for side, column in names.items()}
        if isinstance(valid, tuple):
            sides = {given["label"]: self._labels(valid[1], classes)[0]} if "label" in given else {}
            sides |= {given["group"]: as_column(valid[2], "groups")} if len(valid) > 2 and "group" in given else {}
            valid = with_columns(open_features(self, valid[0], fitting=False), sides)[0]
        elif valid is not None:
            valid = Source(open_features(self, valid, fitting=False))
        with showing(self.verbose):
            roles = dataclasses.replace(self._roles(table), **given, classes=() if classes is None else tuple(classes))
            return self._adopt(fit(source, roles, settings, valid, resume=earlier).model)

    def _labels(self, y: Any, classes: Any) -> tuple[np.ndarray, Any]:
        return as_column(y, "y"), None

    def _settings(self) -> Settings:
        if self.model not in (None, *self._models):
            raise InputError(
                f"{type(self).__name__} takes model={' or '.join(map(repr, self._models))}, not {self.model!r}"
            )
        state = self.random_state
        seed = int(state) if isinstance(state, int | np.integer) else int(check_random_state(state).randint(2**31))
        asked = {name: getattr(self, name) for name in _SETTINGS}
        return Settings(self.model or self._models[0], **asked, seed=seed, threads=self.threads)

    def _roles(self, table: Table) -> Roles:
        def named(columns: Any) -> list[str]:
            columns = [] if columns is None else [columns] if isinstance(columns, str | int) else columns
            return [str(column) if isinstance(column, str) else table.columns[column] for column in columns]

        lists = {role: named(getattr(self, role)) for role in ("categorical", "numeric", "dates", "ignore")}
        multi = dict(zip(named(list(self.multi or {})), (self.multi or {}).values(), strict=True))
        return Roles(task=self._task, multi=multi, **lists, **{role: getattr(self, role) for role in _ROLES})  # type: ignore[arg-type]

    def _adopt(self, model: ClickModel) -> Self:
        self._model, self.history_ = model, model.training.get("history", [])
        if model.target.classes:
            self.classes_ = np.array(model.target.classes)
        return self

    @fork_safe
    def _predictions(self, X: Any, summary: Callable[..., np.ndarray] = _MEAN) -> np.ndarray:
        check_is_fitted(self)
        with showing(self.verbose):
            batches = self._model.predict(Source(open_features(self, X, fitting=False)), threads=self.threads)
            return np.concatenate([np.zeros(0), *(summary(outputs) for _, outputs in batches)])


class _Classifier(ClassifierMixin, _Machine):
    _task = "classification"

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        positive = self._predictions(X)
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class."""
        likelier = (self._predictions(X) > 0.5).astype(int)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _labels(self, y: Any, classes: Any) -> tuple[np.ndarray, Any]:
        labels = as_column(y, "y")
        if self.impressions:
            return labels, None
        if (kind := type_of_target(labels, input_name="y", raise_unknown=True)) != "binary":
            raise InputError(f"Only binary classification is supported. The type of the target is {kind}.")
        classes = np.unique(labels).tolist() if classes is None else np.asarray(classes).tolist()
        if len(classes) != 2 or not np.isin(labels, classes).all():
            raise InputError(f"y must hold two classes, and not one class or others; expected {classes}")
        return labels == classes[1], classes


class _Regressor(RegressorMixin, _Machine):
    _task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """The predicted value of each row."""
        return self._predictions(X)


_FM_KIN = ("fm", "fwfm", "hofm", "poly2", "linear")


class FMClassifier(_Classifier):
    __doc__ = "A factorization machine for two classes." + _PARAMETERS
    _models = _FM_KIN


class FMRegressor(_Regressor):
    __doc__ = "A factorization machine for ratings and other quantities." + _PARAMETERS
    _models = _FM_KIN


class FFMClassifier(_Classifier):
    __doc__ = "A field-aware factorization machine for two classes." + _PARAMETERS
    _models = ("ffm",)


class FFMRegressor(_Regressor):
    __doc__ = "A field-aware factorization machine for ratings and other quantities." + _PARAMETERS
    _models = ("ffm",)


def estimator_for(model: ClickModel) -> _Machine:
    """The fitted estimator around a model."""
    kinds = (FFMClassifier, FFMRegressor) if model.name == "ffm" else (FMClassifier, FMRegressor)
    shape, saved = model.members[0].shape, model.training.get("settings", {})
    known = {name: saved[name] for name in ("solver", "min_count", "learning_rate", "l2") if name in saved}
    known |= {"order": shape.order} if model.name == "hofm" else {}
    estimator = kinds[not model.target.is_classification](shape.factors, model=model.name, **known)
    if isinstance(model.encoder, TableEncoder) and (columns := model.training.get("columns")):
        estimator.n_features_in_ = len(columns)
        if columns != [f"x{position}" for position in range(len(columns))]:
            estimator.feature_names_in_ = np.array(columns, object)
    return estimator._adopt(model)
