"""Arguments and flags that the click commands share."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.options import input_argument, split_names, split_pairs
from factorloom._runtime.pipes import InputFile
from factorloom.errors import InputError

if TYPE_CHECKING:
    from factorloom._click.model import FittedModel
    from factorloom._click.params import Roles


def _column(summary: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(metavar=metavar, help=summary, show_default=False, rich_help_panel="Columns")


def _bound(summary: str, default: str | bool = False) -> Any:
    return typer.Option(metavar="N", help=summary, show_default=default, rich_help_panel="Vocabulary")


Data = Annotated[InputFile, input_argument("DATA", "A table, or libffm or libsvm text.")]
Label = Annotated[str | None, _column("The label. By default, the column named like one, or else the first.")]


@dataclass(frozen=True)
class Columns:
    """What the columns are for, and how large a vocabulary may grow."""

    label: Label = None
    task: Annotated[str, _column("classification (the default) or regression.", "NAME")] = "classification"
    positive: Annotated[str | None, _column("The positive class. By default, the greater, yes or true.", "VALUE")] = (
        None
    )
    categorical: Annotated[list[str] | None, _column("Treat these as categories.", "A,B")] = None
    numeric: Annotated[list[str] | None, _column("Treat these as quantities.", "A,B")] = None
    dates: Annotated[list[str] | None, _column("Treat these as dates, which give an hour and a weekday.", "A,B")] = None
    multi: Annotated[list[str] | None, _column("A multi-valued column and its separator.", "COLUMN='|'")] = None
    ignore: Annotated[list[str] | None, _column("Leave these out.", "A,B")] = None
    weight: Annotated[str | None, _column("Row weights.")] = None
    impressions: Annotated[str | None, _column("How often each row was shown; the label then counts clicks.")] = None
    group: Annotated[str | None, _column("Rank the rows within each query, by a softmax loss (qid in libsvm).")] = None
    min_count: Annotated[int | None, _bound("Pool the values seen fewer times.", "chosen from the data")] = None
    max_features: Annotated[int | None, _bound("Keep only the N most frequent values.")] = None
    hash_buckets: Annotated[int | None, _bound("Hash each category column into N features.")] = None

    @property
    def needs(self) -> list[str]:
        """Names by which the header can be found."""
        return [self.label] if self.label else []

    def roles(self, holdout: str = "random") -> "Roles":
        from factorloom._click.params import Roles

        flags = asdict(self)
        del flags["min_count"]
        flags |= {role: split_names(flags[role]) for role in ("categorical", "numeric", "dates", "ignore")}
        flags["multi"] = split_pairs(self.multi, "--multi", "COLUMN=SEPARATOR")
        return Roles(**flags, holdout=holdout)


def open_click_model(path: InputFile) -> "FittedModel":
    from factorloom._click.model import FittedModel
    from factorloom._loading import open_model

    if not isinstance(model := open_model(path), FittedModel):
        raise InputError(f"{path} is a place model; use it with `factorloom poi`")
    return model
