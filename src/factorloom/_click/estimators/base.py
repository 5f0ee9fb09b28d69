"""The scikit-learn estimators."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from factorloom._click.compression import shrunk
from factorloom._click.estimators.continuation import Continuation, small_frame
from factorloom._click.estimators.inputs import (
    Validation,
    are_positions,
    as_cells,
    as_column,
    feature_columns,
    holds,
    is_file,
    open_features,
    open_validation,
    outline_of,
    texts_in,
    unused_name,
)
from factorloom._click.estimators.locks import lock_of
from factorloom._click.estimators.saved_params import remember, remembered
from factorloom._click.estimators.signature import DOCUMENTATION, PARAMETERS, SIGNATURE
from factorloom._click.evaluation import score_rows
from factorloom._click.explain import Explainer, embedding_frames, strongest_crosses
from factorloom._click.fit import fit, with_model
from factorloom._click.interop.exporting import export_text
from factorloom._click.interop.onnx_model import to_onnx
from factorloom._click.online.stream import Stream
from factorloom._click.online.updates import learner_for, learns_in_place
from factorloom._click.ranking import Candidates
from factorloom._fm.data.labels import ordered_classes, spelled_as
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_sources import SparseText
from factorloom._fm.model import FittedModel
from factorloom._fm.models.base import architecture, family
from factorloom._fm.params import AUTO, COLUMN_LISTS, ClickColumns, TrainingSettings
from factorloom._fm.solvers.resuming import continued_settings
from factorloom._fm.training_record import TrainingRecord
from factorloom._runtime.files import PathLike
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing, warn
from factorloom._runtime.run import Run
from factorloom._storage import Contents, forget_origin, save_model
from factorloom._tables import Table
from factorloom.errors import InputError

_ONE_FIT: dict[str, Any] = {"early_stop": False, "tune": False, "trials": None, "time_budget": None}
_MEAN: Callable[..., Any] = partial(np.mean, axis=0)


def _listed(columns: Any) -> Any:
    return [] if columns is None else [columns] if isinstance(columns, str | int) else columns


class ClickEstimator(BaseEstimator):
    _family: ClassVar[
        str
    ]  # It takes the models that name this estimator; the first is the default.
    _task: ClassVar[str]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        bound = SIGNATURE.bind(self, *arguments, **keywords)
        bound.apply_defaults()
        self.__dict__.update(
            {name: value for name, value in bound.arguments.items() if name != "self"}
        )

    __init__.__signature__ = SIGNATURE  # type: ignore[attr-defined]

    @property
    def _model(self) -> FittedModel:
        """After `partial_fit`, it is made when it is first needed."""
        model = vars(self).get("_model")
        if model is not None:
            return model
        with lock_of(self):
            if "_model" not in vars(self):
                going = self._continuation
                going.latest = going.stream.model()
                remember(going.latest, going.parameters, going.stream.seed)
                self._show_history(going.latest.training)
                self._model = going.latest
            return vars(self)["_model"]

    @_model.setter
    def _model(self, model: FittedModel) -> None:
        self.__dict__["_model"] = model

    @property
    def batch_loss_(self) -> float | None:
        """The loss on the latest rows of continued training, before they were learned."""
        with lock_of(self):
            going = vars(self).get("_continuation")
            if going:
                going.stream.catch_up(last_apart=True)
            record = going.stream.learner.record if going else self._model.training
            return record.last_batch.batch_loss if record.last_batch else None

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
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Train a new model, or with `resume` go on from the fitted one.

        `groups` names each row's query, for the ranking loss. `valid` is `(X, y)`, or rows that hold their own labels.
        `X_val`, `y_val` and their kin are the same as `valid`, in the form that a `Pipeline` can transform.
        The model is saved to `checkpoint` after each gain. A file that it was resumed with before is skipped.
        """
        if resume:
            check_is_fitted(self)
        else:
            forget_origin(self)
        validation = Validation.of(valid, X_val, y_val, groups_val, sample_weight_val)
        with lock_of(self):
            return self._fit(X, y, sample_weight, groups, validation, None, resume, checkpoint)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Go on training with more rows. New values join the vocabulary. With `epochs`, it makes so many passes."""
        with lock_of(self):
            return self._fit(X, y, sample_weight, groups, None, classes, True, **_ONE_FIT)

    def predict_row(self, row: Mapping[str, Any]) -> float:
        """For one raw row, the probability of the positive class or the predicted value. It takes microseconds."""
        if "_model" not in vars(self):
            check_is_fitted(self)
        return self._model.predict_row(row)

    @fork_safe
    def prepare(self, candidates: Any, *, keep: Sequence[str] = ()) -> Any:
        """A table of candidates, encoded and scored as far as they can be without a context. Give it to `rank`.

        The columns in `keep` are copied to the rankings.
        """
        check_is_fitted(self)
        return Candidates(
            self._model, Source.open(candidates), [keep] if isinstance(keep, str) else keep
        )

    @fork_safe
    def rank(self, context: Any, candidates: Any, k: int = 10) -> pl.DataFrame:
        """The best k candidates, as `rank`, `candidate` (its row number, from 0) and `prediction`.

        `context` is one raw row, and `candidates` a table or what `prepare` gave. Together they hold each of the
        model's columns once. For a table of contexts, the column `context` comes first.
        """
        if not isinstance(candidates, Candidates):
            candidates = self.prepare(candidates)
        if not candidates.belong_to(self._model):
            raise InputError(
                "these candidates were prepared for another model, or before more training; prepare them again"
            )
        if isinstance(context, Mapping):
            return candidates.rank(context, k)
        return pl.concat(candidates.rank_each(Source.open(context), k))

    def predict_deviation(self, X: Any) -> np.ndarray:
        """For a model from Gibbs sampling, the standard deviation of each probability, or of each row's value."""
        check_is_fitted(self)
        if len(self._model.members) < 2:
            raise InputError("only a model fitted with `solver='gibbs'` has a predictive deviation")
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
        return pl.concat(
            embedding_frames(self._model, [fields] if isinstance(fields, str) else fields)
        )

    @fork_safe
    def export(self, X: Any, path: PathLike, to: str = "libffm") -> int:
        """Write a table as libffm or libsvm text, with this model's features. Gives the number of lines."""
        check_is_fitted(self)
        return export_text(
            self._model, Source(open_features(self, X, fitting=False)), path, to, self.threads
        )

    def to_onnx(self) -> Any:
        """An `onnx.ModelProto` that takes the raw columns and gives what `predict_row` does."""
        check_is_fitted(self)
        return to_onnx(self._model)

    def shrink(self, bits: int = 8, *, min_count: int | None = None) -> Any:
        """A new estimator for prediction alone, with factors of 8 or 16 bits. `min_count` prunes rare values."""
        check_is_fitted(self)
        return type(self)(**self.get_params())._adopt(shrunk(self._model, bits, min_count))

    @fork_safe
    def field_importance(self, X: Any, y: Any = None) -> pl.DataFrame:
        """How much the loss on these rows, which should be held-out ones, rises when each field is withheld."""
        check_is_fitted(self)
        table, label = open_features(self, X, fitting=False), self._model.target.label
        source = Source(table, {} if y is None else {label: self._labels(y)[0]})
        return score_rows(self._model, source, threads=self.threads).field_importance()

    def describe(self) -> dict[str, Any]:
        """The roles, settings and validation loss, as `factorloom info` shows them."""
        check_is_fitted(self)
        return self._model.describe()

    @fork_safe
    def save(self, path: PathLike, *, optimiser: bool = True) -> None:
        """Write one safetensors file. Without the optimiser's state it is smaller, but cannot be trained further."""
        check_is_fitted(self)
        with lock_of(self):
            save_model(self, path, "click", self._model.to_contents(optimiser))

    def __getstate__(self) -> dict[str, Any]:
        """Arrays and plain values alone, which skops, and so MLflow, can store without pickle."""
        state = {
            name: value
            for name, value in super().__getstate__().items()
            if name not in ("_model", "_continuation")
        }
        return state | (
            {"_contents": vars(self._model.to_contents())} if self.__sklearn_is_fitted__() else {}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of an earlier release lacks the newer parameters, and may describe its model otherwise."""
        if "_contents" in (state := dict(state)):
            state["_model"] = FittedModel.from_contents(Contents(**state.pop("_contents")))
        super().__setstate__(vars(type(self)()) | state)
        if "_model" in state:
            self._adopt(self._model)

    def __sklearn_is_fitted__(self) -> bool:
        return outline_of(self) is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.sparse = self.fields is not None or not (
            (name := self._model_name()) and architecture(name).needs_fields
        )
        return tags

    @fork_safe
    def _fit(
        self,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any,
        valid: Validation | None,
        classes: Any,
        resume: bool,
        checkpoint: PathLike | None = None,
        **overrides: Any,
    ) -> Self:
        earlier, state = outline_of(self) if resume else None, self.random_state
        seed = (
            int(state)
            if isinstance(state, int | np.integer)
            else int(check_random_state(state).randint(2**31))
        )
        parameters = {name: getattr(self, name) for name in PARAMETERS}
        table = (
            None
            if earlier and isinstance(X, pl.DataFrame)
            else open_features(self, X, fitting=earlier is None)
        )
        layout = (
            (X if table is None else table).columns,
            getattr(y, "name", None),
            y is None,
            weights is None,
            groups is None,
            overrides,
        )
        going = vars(self).get("_continuation")
        going = (
            going if going and going.follows(vars(self).get("_model"), parameters, layout) else None
        )
        if y is None and not self.label and not isinstance(X, str | os.PathLike | Table):
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        columns = {
            side: values
            for side, values in (("weight", weights), ("group", groups))
            if values is not None
        }
        beside = {side: as_cells(as_column(values, side)) for side, values in columns.items()}
        if y is not None:
            beside["label"], found = self._labels(y, checked=going is None)
            classes = found if classes is None else classes
        named = (
            {getattr(going.roles, side): cells for side, cells in beside.items()} if going else {}
        )
        if (
            going
            and not self.verbose
            and (cells := small_frame(X, table, named)) is not None
            and going.stream.put_off(cells)
        ):
            self.__dict__.pop("_model", None)
            return self
        table = open_features(self, X, fitting=False) if table is None else table
        if going and self._learn_in_place(going, Source(table, named)):
            return self
        earlier, roles = earlier and self._model, self._roles(table, earlier)
        given = parameters | {"model": self._model_name(), "random_state": seed} | overrides
        if overrides and not self.epochs and not earlier:
            given["epochs"] = 1
        settings, run = TrainingSettings.of(given), Run.of(given)
        if classes is not None and not earlier and not self.impressions:
            roles = dataclasses.replace(roles, classes=self._ordered(classes))
        roles = self._naming(roles, list(beside), y, table, earlier)
        source = Source(table, {getattr(roles, side): cells for side, cells in beside.items()})
        if earlier and overrides and not going:
            going_on = with_model(continued_settings(earlier, settings, roles), source)
            if learns_in_place(earlier, going_on):
                with showing(self.verbose):
                    learner = learner_for(earlier, source, roles, going_on)
                if self._learn_in_place(
                    Continuation(Stream(learner, seed), roles, parameters, layout), source
                ):
                    return self
                earlier = learner.start
        save_checkpoint = None if checkpoint is None else partial(self._save_checkpoint, checkpoint)
        skip_repeat = (
            is_file(table) and not overrides
        )  # Repeating `partial_fit`, or rows in memory, makes epochs.
        with showing(self.verbose):
            validation = valid and self._validation(valid, roles, table)
            model = fit(
                source,
                roles,
                settings,
                run,
                validation,
                resume=earlier,
                checkpoint=save_checkpoint,
                skip_repeat=skip_repeat,
            ).model
        if (target := model.target).classes and not (
            roles.classes or earlier or target.impressions or y is not None
        ):
            spelled = spelled_as(target.classes, texts_in(table, target.label))
            model.target = dataclasses.replace(target, classes=spelled)
        if (
            isinstance(table, SparseText) and not earlier
        ):  # It has no width, unlike the rows of a former fit.
            self.__dict__.pop("n_features_in_", None)
        remember(model, parameters, seed)
        return self._adopt(model)

    def _save_checkpoint(self, path: PathLike, model: FittedModel) -> None:
        save_model(self, path, "click", model.to_contents())

    def _learn_in_place(self, going: Continuation, source: Source) -> bool:
        with showing(self.verbose):
            if not going.stream.learn(source):
                return False
        self._show_columns(going.stream.learner.start)
        self._show_history(going.stream.learner.record)
        self._continuation = going
        self.__dict__.pop("_model", None)
        return True

    def _show_history(self, training: TrainingRecord) -> None:
        self.history_ = training.history_dicts()
        self.n_iter_ = len(self.history_)

    def _naming(
        self,
        roles: ClickColumns,
        sides: list[str],
        y: Any,
        table: Table,
        earlier: FittedModel | None,
    ) -> ClickColumns:
        """Name the columns that are passed beside the table. Each hides the table's column for the same role."""
        learnt = getattr(earlier and earlier.encoder, "columns", ())
        declared = [*roles.categorical, *roles.numeric, *roles.dates, *roles.multi]
        names: dict[str, Any] = {}
        for side in sides:
            named = getattr(roles, side) or (earlier and getattr(earlier.target, side))
            wanted = named or side
            if side == "label" and not named and isinstance(getattr(y, "name", None), str):
                wanted = y.name or side
            own = None if Source(table).is_sparse else table.find(wanted)
            if own in learnt or (side != "label" and own in map(table.find, declared)):
                own = None
            if own and not named and side == "label" and holds(table, own, np.ravel(y)):
                warn(f"column {own!r} of X is y itself, so it is not used as a feature")
                named = own
            names[side] = own if own and named else unused_name(wanted, table, list(names.values()))
        return dataclasses.replace(roles, **names)

    def _validation(self, valid: Validation, roles: ClickColumns, training: Table) -> Source:
        sides = (roles.label, roles.weight, roles.impressions, roles.group)
        table, beside = open_validation(self, valid.X, training, sides), {}
        if valid.y is not None and roles.label:
            beside[roles.label] = self._labels(valid.y)[0]
        if valid.groups is not None and roles.group:
            beside[roles.group] = as_cells(as_column(valid.groups, "groups"))
        if valid.sample_weight is not None:
            if not roles.weight:
                raise InputError("sample_weight_val needs weights for the training rows too")
            beside[roles.weight] = as_cells(as_column(valid.sample_weight, "sample_weight_val"))
        own = table.columns if Source(table).is_sparse else ()  # Sparse text always has its labels.
        return Source(table, {name: cells for name, cells in beside.items() if name not in own})

    def _labels(self, y: Any, checked: bool = True) -> tuple[pl.Series, Any]:
        """The labels as cells, and the classes among them."""
        return as_cells(as_column(y, "y")), None

    def _ordered(self, classes: Any) -> tuple[Any, ...]:
        return ()

    def _model_name(self) -> str | None:
        names = family(self._family)
        if self.model not in (None, *names):
            raise InputError(
                f"{type(self).__name__} takes model={' or '.join(map(repr, names))}, not {self.model!r}"
            )
        return self.model or names[0]

    def _roles(self, table: Table, earlier: FittedModel | None) -> ClickColumns:
        def named(columns: Any) -> list[str]:
            return [
                str(column) if isinstance(column, str) else table.columns[column]
                for column in _listed(columns)
            ]

        given = self.get_params() | {"task": self._task, "fields": None}
        if earlier:  # Its features are settled, and nothing is held out.
            lists = {
                role: [
                    name
                    for name in _listed(given[role])
                    if isinstance(name, str) and table.find(name)
                ]
                for role in COLUMN_LISTS
            }
            multi = {
                name: mark
                for name, mark in (self.multi or {}).items()
                if isinstance(name, str) and table.find(name)
            }
            return ClickColumns.of(given | lists | {"multi": multi, "holdout": None})
        lists = {role: named(getattr(self, role)) for role in COLUMN_LISTS}
        multi = dict(zip(named(list(self.multi or {})), (self.multi or {}).values(), strict=True))
        return ClickColumns.of(given | lists | {"multi": multi})

    def _adopt(self, model: FittedModel) -> Self:
        self._model = model
        self._show_history(model.training)
        self.__dict__.pop("_continuation", None)
        self._show_columns(model)
        return self

    def _show_columns(self, model: FittedModel) -> None:
        if model.target.classes:
            self.classes_ = np.sort(model.target.classes)
        self.__dict__.pop("feature_names_in_", None)
        if columns := feature_columns(model):
            self.n_features_in_ = len(columns)
            if not are_positions(model.training.columns):
                self.feature_names_in_ = np.array(columns, object)

    @fork_safe
    def _predictions(self, X: Any, summary: Callable[..., np.ndarray] = _MEAN) -> np.ndarray:
        check_is_fitted(self)
        with showing(self.verbose):
            batches = self._model.predict(
                Source(open_features(self, X, fitting=False)), threads=self.threads
            )
            return np.concatenate([np.zeros(0), *(summary(outputs) for _, outputs in batches)])


class _Classifier(ClassifierMixin, ClickEstimator):
    _task = "classification"

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        positive = self._predictions(X)
        return np.column_stack([1 - positive, positive])[:, np.argsort(self._model.target.classes)]

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of `classes_[1]`."""
        return np.diff(np.log(np.maximum(self.predict_proba(X), np.finfo(float).eps)))[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _labels(self, y: Any, checked: bool = True) -> tuple[pl.Series, Any]:
        """Once the classes are known, any other is refused as it is read."""
        if self.impressions:
            return super()._labels(y)
        labels = as_column(y, "y")
        if not checked and labels.dtype.kind in "iu":
            return pl.Series(labels), None
        if (kind := type_of_target(labels, input_name="y", raise_unknown=True)) != "binary":
            raise InputError(
                f"Only binary classification is supported. The type of the target is {kind}."
            )
        classes, codes = np.unique(labels, return_inverse=True)
        return pl.Series(list(map(str, classes.tolist())), dtype=pl.String).gather(codes), classes

    def _ordered(self, classes: Any) -> tuple[Any, ...]:
        classes = np.unique(classes).tolist()
        if len(classes) != 2:
            raise InputError(
                f"y must hold two classes, and not one class or others; found {classes}"
            )
        return tuple(ordered_classes(classes, self.positive))


class _Regressor(RegressorMixin, ClickEstimator):
    _task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """The predicted value of each row."""
        return self._predictions(X)


class FMClassifier(_Classifier):
    __doc__ = "A factorization machine for two classes." + DOCUMENTATION
    __module__, _family = "factorloom", "FM"


class FMRegressor(_Regressor):
    __doc__ = "A factorization machine for ratings and other quantities." + DOCUMENTATION
    __module__, _family = "factorloom", "FM"


class FFMClassifier(_Classifier):
    __doc__ = "A field-aware factorization machine for two classes." + DOCUMENTATION
    __module__, _family = "factorloom", "FFM"


class FFMRegressor(_Regressor):
    __doc__ = (
        "A field-aware factorization machine for ratings and other quantities." + DOCUMENTATION
    )
    __module__, _family = "factorloom", "FFM"


class _Automatic:
    """Whichever model `auto` chose is of the default kind, so these do all that the FFM estimators do."""

    model: str | None

    def _model_name(self) -> str | None:
        return None if self.model == AUTO else self.model


_AUTO_SUMMARY = """The best of our models for {}, or a blend of them, chosen on validation data within `time_budget`.

    Naming a model, a solver or a setting of theirs gives one fit instead."""


class AutoClassifier(_Automatic, FFMClassifier):
    __doc__ = _AUTO_SUMMARY.format("two classes") + DOCUMENTATION
    __module__ = "factorloom"


class AutoRegressor(_Automatic, FFMRegressor):
    __doc__ = _AUTO_SUMMARY.format("ratings and other quantities") + DOCUMENTATION
    __module__ = "factorloom"


def estimator_for(model: FittedModel) -> ClickEstimator:
    """The fitted estimator around a model."""
    parameters, name = remembered(model), architecture(model.name).estimator
    kinds = FMClassifier, FMRegressor, FFMClassifier, FFMRegressor
    if model.training.tried is not None:
        kinds, name = (AutoClassifier, AutoRegressor), AutoClassifier._family  # type: ignore[assignment]
    kind = next(kind for kind in kinds if (kind._family, kind._task) == (name, model.target.task))
    known = kind().get_params()
    if (
        not parameters.get("model")
        and model.training.tried is None
        and model.name != family(name)[0]
    ):
        parameters["model"] = model.name
    return kind(**{name: value for name, value in parameters.items() if name in known})._adopt(
        model
    )
