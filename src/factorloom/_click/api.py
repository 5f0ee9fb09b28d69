"""The public functions for click models, apart from the estimators."""

from typing import Any

from factorloom._click.estimators import estimator_for
from factorloom._click.interop import importing
from factorloom._fm.data.sources import Source
from factorloom._runtime.files import PathLike
from factorloom._runtime.forks import fork_safe
from factorloom._tables import ReadOptions


def open_data(path: PathLike, **options: Any) -> Any:
    """Open a file that needs reading options. Give the result to an estimator in place of a path.

    The options are `encoding`, `format`, `decimal`, `date_order`, `sheet` and `header`. The file is
    still streamed.
    """
    return Source.open(path, ReadOptions(**options)).table


@fork_safe
def import_model(
    path: PathLike, *, task: str | None = None, normalise: bool | None = None, data: Any = None
) -> Any:
    """Return a model of libffm or xLearn as a fitted estimator that gives the same predictions.

    `task` and `normalise` supply what xLearn's files do not record. `data` is libffm text that
    shows which field each feature is in.
    """
    source = None if data is None else Source.open(data)
    return estimator_for(importing.import_model(path, task, normalise, source))
