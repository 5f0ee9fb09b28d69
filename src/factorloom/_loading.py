"""Opening a model file of any kind."""

from typing import Any

from factorloom._runtime.files import PathLike
from factorloom._runtime.forks import fork_safe
from factorloom._storage import Contents, decoding, read_versioned, record_origin
from factorloom.errors import ModelFileError


def open_model(path: PathLike) -> Any:
    """Like `load`, but return a click model as a `FittedModel`, and not as an estimator.

    That saves the time that importing scikit-learn takes.
    """
    kind, contents, version = read_versioned(path)
    model = model_in(kind, contents, path)
    if kind != "click":
        record_origin(model, path, version)
    return model


def model_in(kind: str, contents: Contents, path: PathLike) -> Any:
    """Build the model that a file's contents describe. Only the job that it needs is imported."""
    with decoding(path):
        if kind == "click":
            from factorloom._fm.model import FittedModel

            return FittedModel.from_contents(contents)
        if kind == "poi":
            from factorloom._poi.recommender import recommender_from_contents

            return recommender_from_contents(contents)
        if kind == "items":
            from factorloom._items.recommender import item_recommender_from_contents

            return item_recommender_from_contents(contents)
    raise ModelFileError(
        f"{path} holds a kind of model, {kind!r}, that this release does not know; "
        "upgrade Factorloom"
    )


@fork_safe
def load(path: PathLike) -> Any:
    """Open a saved model: a fitted scikit-learn estimator, or an item or place recommender.

    Loading runs no code from the file. A damaged or newer file raises `ModelFileError`.
    """
    kind, contents, version = read_versioned(path)
    model = model_in(kind, contents, path)
    if kind == "click":
        from factorloom._click.estimators import estimator_for

        with decoding(path):
            model = estimator_for(model)
    record_origin(model, path, version)
    return model
