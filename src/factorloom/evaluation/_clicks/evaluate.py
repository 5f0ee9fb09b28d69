"""`evaluate` for a click model."""

from typing import Any

from factorloom._click.headerless import open_rows
from factorloom._click.scoring import ScoredRows, score_rows
from factorloom._fm.data.sources import Source
from factorloom._fm.model import FittedModel
from factorloom._runtime.inputs import names_files
from factorloom._runtime.wording import Message
from factorloom.errors import InputError
from factorloom.evaluation._clicks.segments import with_binned_segments
from factorloom.evaluation._options import TestSet
from factorloom.evaluation._results import ClickEvaluation


def evaluate_clicks(
    model: Any,
    test: TestSet,
    *,
    y: Any,
    label: str | None,
    by: str | None,
    bins: int | None,
    threads: int | None,
) -> ClickEvaluation:
    if test.columns:
        raise InputError(Message("`columns` is for a recommender; a click model takes `label`"))
    scored = score_test_rows(model, test, y=y, label=label, by=by, threads=threads)
    return ClickEvaluation(with_binned_segments(scored, bins))


def score_test_rows(
    model: Any, test: TestSet, *, y: Any, label: str | None, by: str | None, threads: int | None
) -> ScoredRows:
    """Predict with an estimator, or with the `FittedModel` of a saved one."""
    fitted = model if isinstance(model, FittedModel) else model._model
    if names_files(test.source):
        source = open_rows(fitted, test.source, test.reading, threads)
    else:
        source = _open_table(model, test.source)
    if y is not None:
        source, label = _add_labels(source, y)
    return score_rows(fitted, source, label, by, threads)


# The estimators import scikit-learn, which is slow to load. A file's rows do not need them.


def _open_table(model: Any, table: Any) -> Source:
    from factorloom._click.estimators import estimator_for
    from factorloom._click.estimators.inputs import open_features

    estimator = estimator_for(model) if isinstance(model, FittedModel) else model
    return Source(open_features(estimator, table))


def _add_labels(source: Source, y: Any) -> tuple[Source, str]:
    """Return the source with `y` as one more column, and that column's name."""
    from factorloom._click.estimators.inputs import as_cells, as_column, unused_name

    if source.is_sparse and source.find("label"):
        raise InputError(f"{source.name} holds its own labels, so it takes no y")
    label = "label" if source.is_sparse else unused_name("y", source.table, [])
    return Source(source.table, {label: as_cells(as_column(y, "y"))}), label
