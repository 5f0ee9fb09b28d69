"""Arguments and flags that the click commands share."""

from typing import TYPE_CHECKING, Annotated

from factorloom._cli.options import rows_argument
from factorloom._runtime.inputs import InputFile
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._fm.model import FittedModel


Data = Annotated[InputFile, rows_argument("DATA...", "A table, or libffm or libsvm text.")]


def open_click_model(path: InputFile) -> "FittedModel":
    """Open a model file, and refuse one that holds a recommender."""
    from factorloom._fm.model import FittedModel
    from factorloom._loading import open_model

    model = open_model(path)
    if not isinstance(model, FittedModel):
        raise InputError(
            f"{path} is no click model; use it with `factorloom {model.describe()['kind']}`"
        )
    return model
