"""What every fitted click estimator can do: predict, rank, explain, export and save."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from factorloom._click.compression import shrink_model
from factorloom._click.estimators.inputs import open_features
from factorloom._click.estimators.labels import read_labels
from factorloom._click.estimators.locks import lock_of
from factorloom._click.estimators.training import TrainableEstimator
from factorloom._click.explain import Explainer, embedding_frames, strongest_crosses
from factorloom._click.interop.exporting import export_text
from factorloom._click.interop.onnx_model import to_onnx
from factorloom._click.ranking import Candidates
from factorloom._click.scoring import score_rows
from factorloom._fm.data.sources import Source
from factorloom._fm.models.base import architecture, family
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import showing
from factorloom._runtime.wording import Message
from factorloom._storage import save_model
from factorloom.errors import InputError


def _mean(outputs: np.ndarray) -> np.ndarray:
    return outputs.mean(axis=0)


class ClickEstimator(TrainableEstimator):
    """The base of the public classifiers and regressors."""

    _family: ClassVar[str]  # "FM" or "FFM". It decides which values `model` may take.

    def predict_row(self, row: Mapping[str, Any]) -> Any:
        """Return the probability of the positive class, or the value, for one raw row.

        For three or more classes, it returns a dict of their probabilities. It takes microseconds.
        """
        return self._model.predict_row(row)

    def predict_deviation(self, X: Any) -> np.ndarray:
        """Return the standard deviation of each prediction, for a model from Gibbs sampling."""
        check_is_fitted(self)
        if len(self._model.samples) < 2:
            raise InputError(
                Message("only a model fitted with `solver='gibbs'` has a predictive deviation")
            )
        deviations = self._predict(X, self._model.deviation)
        if self._model.target.is_multiclass:
            return deviations[:, np.argsort(self._model.target.classes)]
        return deviations

    def prepare(
        self, candidates: Any, *, keep: Sequence[str] = (), value: str | None = None
    ) -> Any:
        """Encode a table of candidates once, so that `rank` is quick for any number of contexts.

        The columns in `keep` are copied to the rankings. `value` is as in `rank`.
        """
        check_is_fitted(self)
        return Candidates(self._model, Source.open(candidates), _as_names(keep), value)

    def rank(
        self,
        context: Any,
        candidates: Any,
        k: int = 10,
        *,
        positive: Any = None,
        value: str | None = None,
    ) -> pl.DataFrame:
        """Return the best k candidates, as `rank`, `candidate` (its row, from 0) and `prediction`.

        `context` is one raw row, and `candidates` is a table or the result of `prepare`. Together
        they hold each of the model's columns once. If `context` is a table, each of its rows gets a
        list, and the column `context` comes first. Of many classes, `positive` is ranked by.

        `value` names a column of the candidates, such as a bid. They are then ranked by the
        prediction times that column, which is returned as `expected_value`.
        """
        if not isinstance(candidates, Candidates):
            candidates = self.prepare(candidates, value=value)
        if value not in (None, candidates.value):
            raise InputError(Message("for prepared candidates, give `value` to prepare"))
        if not candidates.belong_to(self._model):
            raise InputError(
                "these candidates were prepared for another model, or before more training; "
                "prepare them again"
            )
        if isinstance(context, Mapping):
            return candidates.rank(context, k, positive)
        return pl.concat(candidates.rank_each(Source.open(context), k, positive))

    def explain(self, X: Any = None, top: int = 20, *, by_field: bool = False) -> pl.DataFrame:
        """Return the `top` terms of each row's score, or all of them for 0.

        Without rows, it returns the model's strongest crosses.
        """
        check_is_fitted(self)
        if X is None:
            return strongest_crosses(self._model, top)
        return pl.concat(Explainer(self._model).frames(self._open(X), top, by_field, self.threads))

    def embeddings(self, fields: Sequence[str] = ()) -> pl.DataFrame:
        """Return the weight and the vector of each value, in the named fields or in all."""
        check_is_fitted(self)
        return pl.concat(embedding_frames(self._model, _as_names(fields)))

    def field_importance(self, X: Any, y: Any = None) -> pl.DataFrame:
        """Return how much the loss rises when each field is withheld. Use held-out rows."""
        check_is_fitted(self)
        labels = {} if y is None else {self._model.target.label: read_labels(self, y).cells}
        source = Source(open_features(self, X), labels)
        return score_rows(self._model, source, threads=self.threads).field_importance()

    def describe(self) -> dict[str, Any]:
        """Return the roles, settings and validation loss, as `factorloom info` shows them."""
        check_is_fitted(self)
        return self._model.describe()

    def export(self, X: Any, path: PathLike, to: str = "libffm") -> int:
        """Write a table as libffm or libsvm text, and return the number of lines."""
        check_is_fitted(self)
        return export_text(self._model, self._open(X), path, to, self.threads)

    def to_onnx(self) -> Any:
        """Return an `onnx.ModelProto` that predicts from the raw columns, as `predict_row` does."""
        check_is_fitted(self)
        return to_onnx(self._model)

    def shrink(self, bits: int = 8, *, min_count: int | None = None) -> Self:
        """Return a smaller estimator, for prediction alone, whose factors have 8 or 16 bits.

        Values that were seen fewer than `min_count` times are pruned.
        """
        check_is_fitted(self)
        smaller = type(self)(**self.get_params())
        return smaller._set_model(shrink_model(self._model, bits, min_count))

    def save(self, path: PathLike, *, optimiser: bool = True) -> None:
        """Write the model as one safetensors file.

        Without the optimiser's state the file is smaller, but the model cannot be trained further.
        """
        check_is_fitted(self)
        with lock_of(self):
            save_model(self, path, "click", self._model.to_contents(optimiser))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        name = self._model_name() if self.fields is None else None
        tags.input_tags.sparse = name is None or not architecture(name).needs_fields
        return tags

    def _model_name(self) -> str | None:
        names = family(self._family)
        if self.model not in (None, *names):
            choices = " or ".join(map(repr, names))
            raise InputError(f"{type(self).__name__} takes model={choices}, not {self.model!r}")
        return self.model or names[0]

    def _open(self, X: Any) -> Source:
        return Source(open_features(self, X))

    def _predict(self, X: Any, summarise: Callable[[np.ndarray], np.ndarray] = _mean) -> np.ndarray:
        """Predict each row. `summarise` reduces the predictions of the samples to one."""
        check_is_fitted(self)
        with showing(self.verbose):
            batches = self._model.predict(self._open(X), threads=self.threads)
            predictions = [summarise(outputs) for _, outputs in batches]
        if predictions:
            return np.concatenate(predictions)
        return np.zeros((0, len(self.classes_)) if self._model.target.is_multiclass else 0)


def _as_names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
