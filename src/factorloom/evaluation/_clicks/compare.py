"""`compare_clicks`: fitted click models side by side on one test set."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._clicks.comparison import comparison_figures
from factorloom.evaluation._clicks.evaluate import score_test_rows
from factorloom.evaluation._clicks.segments import with_binned_segments
from factorloom.evaluation._options import TestSet, fitted_model
from factorloom.evaluation._results import ClickComparison


@fork_safe
def compare_clicks(
    models: Sequence[Any] | Mapping[str, Any],
    data: Any,
    y: Any = None,
    *,
    label: str | None = None,
    by: str | None = None,
    bins: int | None = None,
    threads: int | None = None,
    verbose: bool = False,
    **reading: Any,
) -> ClickComparison:
    """Measure two or more click models on the same rows, each against the first.

    Args:
        models: Fitted estimators, or the paths of saved ones. A dict names them.
        data: A table or file of rows that none of the models has learned.
        y: The labels, if `data` does not hold them.
        label: The label's column, if it has another name than in training.
        by: A column whose segments each get their own comparison.
        bins: The ranges into which a `by` column of numbers or dates is cut, as in `evaluate`.
        threads: By default, every core.
        verbose: Show notices and progress on standard error.
        **reading: For a file: `encoding`, `format`, `decimal`, `date_order`, `sheet` and `header`.
    """
    if isinstance(models, str | os.PathLike) or len(models) < 2:
        raise InputError("a comparison needs two or more models")
    if bins is not None and not by:
        raise InputError(Message("`bins` goes with `by`"))
    test = TestSet(data, {}, ReadOptions(**reading))
    scored = {}
    with showing(verbose):
        for name, given in _by_name(models).items():
            model = fitted_model(given)
            if model.describe()["kind"] != "click":
                raise InputError(f"{name} is no click model")
            rows = score_test_rows(model, test, y=y, label=label, by=by, threads=threads)
            scored[name] = with_binned_segments(rows, bins)
    return ClickComparison(comparison_figures(scored))


def _by_name(models: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Name a file by its path and an estimator by its class. A repeated name gets a number."""
    if isinstance(models, Mapping):
        return {str(name): model for name, model in models.items()}
    names = [
        str(one) if isinstance(one, str | os.PathLike) else type(one).__name__ for one in models
    ]
    return {
        name if names.count(name) == 1 else f"{name} ({number})": model
        for number, (name, model) in enumerate(zip(names, models, strict=True), 1)
    }
