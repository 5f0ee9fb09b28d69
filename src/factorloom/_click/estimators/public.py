"""The six public estimators, and choosing the right one for a fitted model."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from factorloom._click.estimators.base import ClickEstimator
from factorloom._click.estimators.parameters import DOCUMENTATION, PARAMETER_NAMES
from factorloom._click.estimators.saved_params import recorded_parameters
from factorloom._fm.model import FittedModel
from factorloom._fm.models.base import architecture, family
from factorloom._fm.params import AUTO, COUNT_TASKS


class _Classifier(ClassifierMixin, ClickEstimator):
    _task = "classification"

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, for each row."""
        probabilities = self._predict(X)
        if probabilities.ndim == 1:
            probabilities = np.column_stack([1 - probabilities, probabilities])
        return probabilities[:, np.argsort(self._model.target.classes)]

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log odds of `classes_[1]` or, for many classes, their log probabilities."""
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).eps))
        return logs if self._model.target.is_multiclass else logs[:, 1] - logs[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class _Regressor(RegressorMixin, ClickEstimator):
    _task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted value of each row."""
        return self._predict(X)


class _AnyModel:
    """Lets `model` be any model, or `auto`, which is then the default."""

    model: str | None

    def _model_name(self) -> str | None:
        return None if self.model == AUTO else self.model


class FMClassifier(_Classifier):
    """A factorization machine for classes."""

    _family = "FM"


class FMRegressor(_Regressor):
    """A factorization machine for ratings, counts and other quantities."""

    _family = "FM"


class FFMClassifier(_Classifier):
    """A field-aware factorization machine for classes."""

    _family = "FFM"


class FFMRegressor(_Regressor):
    """A field-aware factorization machine for ratings, counts and other quantities."""

    _family = "FFM"


class AutoClassifier(_AnyModel, FFMClassifier):
    """The best of our models for classes, or a blend of them.

    It is chosen on validation data, within `time_budget`. If you name a model, a solver or one of
    their settings, only that model is fitted.
    """


class AutoRegressor(_AnyModel, FFMRegressor):
    """The best of our models for ratings, counts and other quantities, or a blend of them.

    It is chosen on validation data, within `time_budget`. If you name a model, a solver or one of
    their settings, only that model is fitted.
    """


_ESTIMATORS: dict[tuple[str, str], type[ClickEstimator]] = {
    ("FM", "classification"): FMClassifier,
    ("FM", "regression"): FMRegressor,
    ("FFM", "classification"): FFMClassifier,
    ("FFM", "regression"): FFMRegressor,
    (AUTO, "classification"): AutoClassifier,
    (AUTO, "regression"): AutoRegressor,
}

for _estimator in _ESTIMATORS.values():
    _estimator.__module__ = "factorloom"  # Pickles then name the class by its public path.
    _estimator.__doc__ = (_estimator.__doc__ or "").rstrip() + DOCUMENTATION


def estimator_for(model: FittedModel) -> ClickEstimator:
    """Return a fitted estimator that holds this model, with the parameters that trained it."""
    recorded = recorded_parameters(model)
    parameters = {name: recorded[name] for name in PARAMETER_NAMES if name in recorded}
    if model.training.tried is not None:
        family_name = AUTO
    else:
        family_name = architecture(model.name).estimator
        default_model = family(family_name)[0]
        if not parameters.get("model") and model.name != default_model:
            parameters["model"] = model.name
    if model.target.task in COUNT_TASKS:
        parameters["loss"] = model.target.task
    task = "classification" if model.target.is_classification else "regression"
    estimator_class = _ESTIMATORS[family_name, task]
    return estimator_class(**parameters)._set_model(model)
