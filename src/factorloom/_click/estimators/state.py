"""The fitted state of an estimator: its model, scikit-learn's attributes, and pickling."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from factorloom._click.estimators.locks import lock_of
from factorloom._click.estimators.parameters import ClickParameters
from factorloom._click.estimators.saved_params import record_parameters
from factorloom._click.estimators.session import Session
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.training_record import TrainingRecord
from factorloom._runtime.forks import ForkSafe
from factorloom._storage import from_pickle, to_pickle


class EstimatorState(ForkSafe, ClickParameters):
    """A fitted estimator has a model, a `partial_fit` session, or both."""

    _runs_in_process = ("predict_row", "describe", "shrink", "to_onnx")
    _task: ClassVar[str]

    _current_model: FittedModel | None = None  # None while the session is ahead of it
    _session: Session | None = None

    @property
    def _model(self) -> FittedModel:
        """The fitted model. After `partial_fit` it is made when it is first needed."""
        model = self._current_model
        if model is not None:
            return model
        with lock_of(self):
            if self._current_model is None:
                self._current_model = self._model_from_session()
            return self._current_model

    def _model_from_session(self) -> FittedModel:
        if self._session is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        model = self._session.stream.model()
        record_parameters(model, self._session.parameters, self._session.stream.seed)
        self._set_history(model.training)
        return model

    def _model_schema(self) -> FittedModel | None:
        """Return a model with the right columns and classes, but perhaps with stale weights."""
        model = self._current_model
        if model is not None:
            return model
        with lock_of(self):
            return self._session.stream.learner.start if self._session else self._current_model

    def _set_model(self, model: FittedModel) -> Self:
        self._current_model = model
        self._session = None
        self._set_history(model.training)
        self._set_schema(model)
        return self

    def _set_session(self, session: Session) -> None:
        self._set_schema(session.stream.learner.start)
        self._set_history(session.stream.learner.record)
        self._session = session
        self._current_model = None

    def _set_history(self, record: TrainingRecord) -> None:
        self.history_ = record.history_dicts()
        self.n_iter_ = len(self.history_)

    def _set_schema(self, model: FittedModel) -> None:
        if model.target.classes:
            self.classes_ = np.sort(model.target.classes)
        self.__dict__.pop("feature_names_in_", None)
        columns = feature_columns(model)
        if columns:
            self.n_features_in_ = len(columns)
            if not are_array_columns(model.training.columns or []):
                self.feature_names_in_ = np.array(columns, object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model_schema() is not None

    def __getstate__(self) -> dict[str, Any]:
        """Return only arrays and plain values, which skops and MLflow can store without pickle."""
        state = dict(super().__getstate__())
        state.pop("_current_model", None)
        state.pop("_session", None)
        if self.__sklearn_is_fitted__():
            state["_contents"] = to_pickle(self._model.to_contents())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = vars(type(self)())  # An earlier release did not store the newer parameters.
        state = defaults | state
        contents = state.pop("_contents", None)
        super().__setstate__(state)
        if contents is not None:
            self._set_model(FittedModel.from_contents(from_pickle("click", contents)))


def feature_columns(model: FittedModel) -> list[str]:
    """Return the training table's columns, without the label, weights, impressions and groups."""
    if not isinstance(model.encoder, TableEncoder):
        return []
    target = model.target
    not_features = {target.label, target.weight, target.impressions, target.group}
    not_features -= set(model.encoder.columns)
    return [column for column in model.training.columns or () if column not in not_features]


def are_array_columns(columns: Sequence[str]) -> bool:
    """Return whether these are x0, x1 and so on: the names that an array's columns are given."""
    return all(column == f"x{position}" for position, column in enumerate(columns))
