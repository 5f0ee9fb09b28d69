"""What a model predicts: which column holds the labels, and what they mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._fm.data.outliers import clip_outliers
from factorloom._fm.data.sources import Source
from factorloom._fm.losses import get_loss
from factorloom._tables import (
    name_key,
    try_numbers,
)
from factorloom.errors import InputError

_LABEL_NAMES = {"label", "target", "y", "class", "rating", "visited", "converted"}
_LABEL_NAMES |= {"click", "clicks", "clicked", "isclick", "isclicked"}
_ID_NAME = re.compile(
    r"(?i:(^|[\s_.\-])(id|uuid|guid|key|code|zip|postcode|index|idx)$|^id[\s_]|^(user|item)(id)?$)|[a-z]I[dD]$"
)
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_ROWS_TO_SPOT_A_COUNTER = 20
_MOST_GRADES = 11  # A rating from 0 to 10.
_MEANINGS = dict.fromkeys(["0", "-1", "no", "n", "false", "f", "negative"], 0)
_MEANINGS |= dict.fromkeys(["1", "yes", "y", "true", "t", "positive", "click", "clicked"], 1)
_LARGEST_LABEL = 1e100
_FEW_LABELS = 500


@dataclass(frozen=True)
class Target:
    task: str
    label: str
    classes: Sequence[Any] = ()  # negative, then positive
    mean: float = 0.0  # of the training labels: for classes, the share of positives
    deviation: float = 1.0  # a regression model is trained on (label - mean) / deviation
    weight: str | None = None
    impressions: str | None = None
    group: str | None = None
    bounds: Sequence[
        float
    ] = ()  # the least and the greatest label, if predictions are kept between them

    @property
    def is_classification(self) -> bool:
        return self.task == "classification"

    @property
    def weight_columns(self) -> list[str]:
        return [column for column in (self.weight, self.impressions) if column]

    @property
    def loss(self) -> str:
        return "softmax" if self.group else "logistic" if self.is_classification else "squared"

    @property
    def link(self) -> str:
        """From a score to a prediction, when training is by that loss."""
        return get_loss(self.loss).link.name

    def shown_loss(self, loss: Any) -> Any:
        """Convert a mean loss to the measure that users see, such as the labels' RMSE."""
        return get_loss(self.loss).reported(loss, self.deviation) if loss else loss

    def standardise(self, labels: np.ndarray) -> np.ndarray:
        if get_loss(self.loss).link.standardised:
            labels = (labels - self.mean) / self.deviation
        return labels.astype(np.float32)


def is_id_name(column: str) -> bool:
    """Whether a column is named like an id, or is typed as one in RecBole's way: `user:token`."""
    return column.lower().endswith(":token") or bool(_ID_NAME.search(column))


def is_label_name(column: str) -> bool:
    return _plain_name(column) in _LABEL_NAMES


def guess_label(source: Source, not_these: Sequence[str]) -> str:
    """The column with a usual name for labels. With no header it is the first, unless that holds ids."""
    columns = [column for column in source.table.columns if column not in not_these]
    usual = [column for column in columns if is_label_name(column)]
    advice = f"name the label column with `label`; {source.table.describe_columns()}"
    if not columns or (len(usual) > 1 and columns[0] not in usual):
        raise InputError(f"{source.name}: {advice}")
    if usual:
        return usual[0]
    if source.table.has_header:
        raise InputError(
            f"{source.name}: no column is named like a label, such as 'label' or 'clicked'; {advice}"
        )
    if _holds_ids(source, columns[0]):
        raise InputError(
            f"{source.name}: {columns[0]!r} looks like an id or a time, not a label; {advice}"
        )
    return columns[0]


def require_weight_columns(source: Source, columns: Sequence[str]) -> None:
    """Without a column that weighed the training rows, later rows would count in another unit."""
    for column in columns:
        if not source.find(column):
            raise InputError(
                f"{source.name} has no column {column!r}, which weighs the rows that the model is trained on; add it, "
                f"with 1 for a row that counts once; {source.table.describe_columns()}"
            )


def _plain_name(column: str) -> str:
    return _RECBOLE_TYPE.sub("", name_key(column))


def _holds_ids(source: Source, column: str) -> bool:
    """Whether a column numbers the rows, or has more whole numbers than a rating could."""
    first = next(source.table.batches([column]), None)
    if first is None or first.cells.height < _ROWS_TO_SPOT_A_COUNTER:
        return False
    numbers = try_numbers(first.cells.get_column(column), first.decimal).to_numpy()
    if not np.all(numbers == np.floor(numbers)):
        return False
    count = len(np.unique(numbers))
    return bool(count == len(numbers) > np.ptp(numbers) / 2) or count > _MOST_GRADES


def clip_to_known_range(labels: np.ndarray, known: Target) -> np.ndarray:
    """A small batch cannot tell its own strays, so they are told by the range of the labels before it."""
    if known.is_classification:
        return labels
    return clip_outliers(
        labels,
        *(known.bounds or (known.mean - 3 * known.deviation, known.mean + 3 * known.deviation)),
    )
