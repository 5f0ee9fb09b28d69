"""The three ways to train an estimator: a new fit, a resumed fit, and `partial_fit`."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from factorloom._click.estimators.fit_arguments import (
    LabelledData,
    by_column_name,
    read_first_data,
    read_later_data,
    read_validation_data,
    require_labels,
    validation_data,
    weights_and_groups,
)
from factorloom._click.estimators.inputs import open_features
from factorloom._click.estimators.labels import read_later_labels, with_stored_classes
from factorloom._click.estimators.locks import lock_of
from factorloom._click.estimators.parameters import PARAMETER_NAMES
from factorloom._click.estimators.saved_params import record_parameters
from factorloom._click.estimators.session import BatchLayout, Session, as_small_frame
from factorloom._click.estimators.state import EstimatorState
from factorloom._click.fit import fit_model
from factorloom._click.fit_request import FitRequest
from factorloom._click.online.batches import scan_source
from factorloom._click.online.epochs import train_in_epochs
from factorloom._click.online.start import resumed_settings, start_learner
from factorloom._click.online.stream import Stream
from factorloom._click.resume import resume_model
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_sources import SparseText
from factorloom._fm.model import FittedModel
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run
from factorloom._storage import forget_origin, save_model

# `partial_fit` learns all of its rows, in a single training run.
_NO_SEARCH: dict[str, Any] = {
    "early_stop": False,
    "tune": False,
    "trials": None,
    "time_budget": None,
}


class TrainableEstimator(EstimatorState):
    """Each way to train reads its arguments into a `FitRequest`, and hands that on."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        valid: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups_val: Any = None,
        resume: bool = False,
        force: bool = False,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Train a new model, or with `resume` continue training the fitted one.

        `groups` names each row's query, for the ranking loss. `valid` is `(X, y)`, or rows that
        hold their own labels. `X_val`, `y_val`, `sample_weight_val` and `groups_val` give the same
        rows in a form that a `Pipeline` can transform.

        The model is saved to `checkpoint` after each improvement. With `resume`, a file that the
        model was already resumed with is skipped, with a warning. A batch that looks broken raises
        `DriftError`, unless `force` is true.
        """
        data = LabelledData(X, y, groups, sample_weight)
        valid = validation_data(valid, LabelledData(X_val, y_val, groups_val, sample_weight_val))
        require_labels(self, data)
        with lock_of(self), showing(self.verbose):
            if resume:
                self._resume(data, valid, checkpoint, force)
            else:
                self._fit(data, valid, checkpoint)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Continue training on more rows. New values join the vocabulary.

        If `epochs` is set, it makes that many passes. Rows that are given twice are learned twice.
        """
        data = LabelledData(X, y, groups, sample_weight)
        require_labels(self, data)
        with lock_of(self):
            if self.__sklearn_is_fitted__():
                self._learn_batch(data)
            else:
                self._fit_first_batch(data, classes)
        return self

    @property
    def batch_loss_(self) -> float | None:
        """The loss on the latest rows of continued training, before they were learned."""
        with lock_of(self):
            if self._session:
                return self._session.stream.last_batch_loss()
            summary = self._model.training.last_batch
            return summary.batch_loss if summary else None

    def _fit(
        self, data: LabelledData, valid: LabelledData | None, checkpoint: PathLike | None
    ) -> None:
        forget_origin(self)
        source, columns = read_first_data(self, data)
        request = self._request(source, columns, self._seed())
        self._train_new_model(self._with_monitoring(request, valid, checkpoint))

    def _resume(
        self,
        data: LabelledData,
        valid: LabelledData | None,
        checkpoint: PathLike | None,
        force: bool,
    ) -> None:
        check_is_fitted(self)
        source, columns = read_later_data(self, data)
        request = dataclasses.replace(self._request(source, columns, self._seed()), force=force)
        result = resume_model(self._model, self._with_monitoring(request, valid, checkpoint))
        self._keep_model(result.model, request.seed)

    def _fit_first_batch(self, data: LabelledData, classes: Any) -> None:
        with showing(self.verbose):
            source, columns = read_first_data(self, data, classes)
            epochs = self.epochs or 1
            request = self._request(source, columns, self._seed(), epochs=epochs, **_NO_SEARCH)
            self._train_new_model(request)

    def _train_new_model(self, request: FitRequest) -> None:
        model = fit_model(request).model
        table = request.source.table
        target = model.target
        if target.classes and not (request.columns.classes or target.impressions):
            model.target = with_stored_classes(target, table)
        if isinstance(table, SparseText):  # It has no width, but an earlier fit may have set one.
            self.__dict__.pop("n_features_in_", None)
        self._keep_model(model, request.seed)

    def _learn_batch(self, data: LabelledData) -> None:
        """Learn a batch in the current session if it can take it, and otherwise in a new one."""
        seed = self._seed()
        if not isinstance(data.X, pl.DataFrame):  # A small frame may never need to be opened.
            data = data._replace(X=open_features(self, data.X))
        layout = BatchLayout(
            columns=data.X.columns,
            label_name=getattr(data.y, "name", None),
            has_labels=data.y is not None,
            has_weights=data.sample_weight is not None,
            has_groups=data.groups is not None,
        )
        session = self._session
        if session and session.accepts(self._parameters(), layout):
            is_learned = self._continue_session(session, data)
            if is_learned:
                return
        with showing(self.verbose):
            self._start_session(data, layout, seed)

    def _continue_session(self, session: Session, data: LabelledData) -> bool:
        """Give a batch to the session. Returns False if it cannot be learned in place."""
        by_role = weights_and_groups(data)
        if data.y is not None:
            by_role["label"] = read_later_labels(self, data.y)
        extra = by_column_name(by_role, session.columns)
        frame = None if self.verbose else as_small_frame(data.X, extra)
        if frame is not None and session.stream.defer(frame):
            self._current_model = None
            return True
        with showing(self.verbose):
            is_learned = session.stream.learn(Source(open_features(self, data.X), extra))
        if is_learned:
            self._set_session(session)
        return is_learned

    def _start_session(self, data: LabelledData, layout: BatchLayout, seed: int) -> None:
        """Learn a batch in a new session, or in epochs if it cannot be learned in place."""
        source, columns = read_later_data(self, data)
        request = self._request(source, columns, seed, **_NO_SEARCH)
        settings = resumed_settings(self._model, request)
        stream = Stream(start_learner(self._model, request, settings), seed)
        if stream.learn(source):
            self._set_session(Session(stream, columns, self._parameters(), layout))
            return
        start = scan_source(stream.learner, source)
        del stream  # Its learner holds a copy of all the weights.
        result, _ = train_in_epochs(start, request, settings)
        self._keep_model(result.model, seed)

    def _request(
        self, source: Source, columns: ClickColumns, seed: int, **overrides: Any
    ) -> FitRequest:
        given = self._parameters() | {"model": self._model_name(), "random_state": seed} | overrides
        return FitRequest(source, columns, TrainingSettings.of(given), Run.of(given))

    def _with_monitoring(
        self, request: FitRequest, valid: LabelledData | None, checkpoint: PathLike | None
    ) -> FitRequest:
        """Add the validation rows and the checkpoint to a request."""
        if valid is not None:
            valid_source = read_validation_data(self, valid, request.source.table, request.columns)
            request = dataclasses.replace(request, valid=valid_source)
        if checkpoint is not None:
            save = functools.partial(self._save_checkpoint, checkpoint)
            request = dataclasses.replace(request, checkpoint=save)
        return request

    def _parameters(self) -> dict[str, Any]:
        """Return what `get_params` does, but faster."""
        return {name: getattr(self, name) for name in PARAMETER_NAMES}

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _model_name(self) -> str | None:
        """Return the model to train, or None to leave the choice to `auto`."""
        raise NotImplementedError

    def _save_checkpoint(self, path: PathLike, model: FittedModel) -> None:
        # It is saved in the estimator's name, so that a later `save` to this path is no conflict.
        save_model(self, path, "click", model.to_contents())

    def _keep_model(self, model: FittedModel, seed: int) -> None:
        record_parameters(model, self._parameters(), seed)
        self._set_model(model)
