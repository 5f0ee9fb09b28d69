"""Arguments and flags that the click commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._click.model import ClickModel

_COLUMNS = "Columns"


def _column(summary: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(metavar=metavar, help=summary, show_default=False, rich_help_panel=_COLUMNS)


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A table, or libffm or libsvm text.", show_default=False)]
Label = Annotated[str | None, _column("The label. By default, the column named like one, or else the first.")]
Task = Annotated[str, typer.Option(metavar="NAME", help="classification or regression.", rich_help_panel=_COLUMNS)]
Positive = Annotated[str | None, _column("The positive class. By default, the greater, or yes or true.", "VALUE")]
Weight = Annotated[str | None, _column("Row weights.")]
Impressions = Annotated[str | None, _column("How often each row was shown; the label then counts its clicks.")]
Group = Annotated[str | None, _column("Learn to rank the rows within each query, by a softmax loss (qid in libsvm).")]
Categorical = Annotated[list[str] | None, _column("Treat these as categories.", "A,B")]
Numeric = Annotated[list[str] | None, _column("Treat these as quantities.", "A,B")]
Dates = Annotated[list[str] | None, _column("Treat these as dates, which give an hour and a weekday.", "A,B")]
Multi = Annotated[list[str] | None, _column("A multi-valued column and its separator.", "COLUMN='|'")]
Ignore = Annotated[list[str] | None, _column("Leave these out.", "A,B")]


def open_click_model(path: Path) -> "ClickModel":
    from factorloom._click.model import ClickModel
    from factorloom._loading import open_model

    if not isinstance(model := open_model(path), ClickModel):
        raise InputError(f"{path} is a place model; use it with `factorloom poi`")
    return model
