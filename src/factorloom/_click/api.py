"""Public functions of the click job, beside its estimators."""

from typing import Any

from factorloom._click.estimators import estimator_for
from factorloom._click.interop import importing
from factorloom._fm.data.sources import Source
from factorloom._runtime.files import PathLike
from factorloom._runtime.forks import fork_safe
from factorloom._tables import ReadOptions


def open_data(path: PathLike, **options: Any) -> Any:
    """A file to give to an estimator in place of its path, where its reading needs options. It is streamed as usual.

    The options are `encoding`, `format`, `decimal`, `date_order`, `sheet` and `header`.
    """
    return Source.open(path, ReadOptions(**options)).table


@fork_safe
def import_model(
    path: PathLike, *, task: str | None = None, normalise: bool | None = None, data: Any = None
) -> Any:
    """A model of libffm or xLearn as a fitted estimator, which gives the same predictions.

    `task` and `normalise` say what xLearn's files do not. `data` is libffm text that shows each feature's field.
    """
    return estimator_for(
        importing.import_model(path, task, normalise, None if data is None else Source.open(data))
    )
