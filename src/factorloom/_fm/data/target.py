"""What a model predicts: which column holds the labels, and what they mean."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._fm.data.outliers import LabelStatistics, clip_outliers
from factorloom._fm.data.sources import Source
from factorloom._fm.losses import get_loss
from factorloom._runtime.wording import Message
from factorloom._tables import name_key, try_numbers
from factorloom.errors import InputError

_LABEL_NAMES = {"label", "target", "y", "class", "rating", "visited", "converted"}
_LABEL_NAMES |= {"click", "clicks", "clicked", "isclick", "isclicked"}
_ID_NAME = re.compile(
    r"(?i:(^|[\s_.\-])(id|uuid|guid|key|code|zip|postcode|index|idx)$"  # order_id, zip
    r"|^id[\s_]|^(user|item)(id)?$)"  # id_order, userid
    r"|[a-z]I[dD]$"  # orderId
)
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_MIN_ROWS_TO_DETECT_IDS = 20
_MAX_SCALED_MEAN = 100.0  # Labels that hardly vary would otherwise get a tiny unit.
_MAX_GRADES = 11  # as in a rating from 0 to 10


@dataclass(frozen=True)
class Target:
    """The label of a model, the columns that weigh or group its rows, and the labels' scale."""

    task: str
    label: str
    classes: Sequence[Any] = ()  # Of two, the negative comes first. A label is a position here.
    mean: float = 0.0  # of the training labels; for two classes, the share of positives
    deviation: float = 1.0  # A regression model is trained on (label - mean) / deviation.
    weight: str | None = None
    impressions: str | None = None
    group: str | None = None
    bounds: Sequence[float] = ()  # the lowest and highest label, if predictions are clipped to them
    unit: float = 1.0  # Counts, amounts and grades are trained on as label / unit.
    shares: Sequence[float] = ()  # of each of three or more classes, in training

    @property
    def is_classification(self) -> bool:
        return self.task == "classification"

    @property
    def is_multiclass(self) -> bool:
        return len(self.classes) > 2

    @property
    def is_binary(self) -> bool:
        return self.is_classification and not self.is_multiclass

    @property
    def is_standardised(self) -> bool:
        """Whether labels are trained on by their squared error. Only then are outliers clipped."""
        return get_loss(self.loss).link.standardised

    @property
    def n_heads(self) -> int:
        """The number of scores that a row has."""
        return len(self.classes) if self.is_multiclass else 1

    @property
    def weight_columns(self) -> list[str]:
        return [column for column in (self.weight, self.impressions) if column]

    @property
    def loss(self) -> str:
        """The name of the loss to train with."""
        if self.group:
            return "softmax" if self.is_classification else "graded"
        if self.is_classification:
            return "multinomial" if self.is_multiclass else "logistic"
        return "squared" if self.task == "regression" else self.task

    @property
    def link(self) -> str:
        """The name of the function that relates scores to predictions under that loss."""
        return get_loss(self.loss).link.name

    def shown_loss(self, loss: Any) -> Any:
        """Convert a mean loss to the measure that users see, such as the labels' RMSE."""
        scale = self.deviation if self.is_standardised else self.unit
        return get_loss(self.loss).reported(loss, scale) if loss else loss

    def standardise(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels as training takes them."""
        if self.is_standardised:
            return ((labels - self.mean) / self.deviation).astype(np.float32)
        return (labels / self.unit).astype(np.float32)


def scaled_target(target: Target, labels: LabelStatistics) -> Target:
    """Return a target that is no class, with the scale of its training labels."""
    unit = 1.0
    if target.group:
        unit = labels.high or 1.0
    elif labels.mean > 0 and not target.is_standardised:
        unit = get_loss(target.loss).label_unit(labels.mean, labels.deviation**2)
        unit = min(max(unit, labels.mean / _MAX_SCALED_MEAN), labels.mean * _MAX_SCALED_MEAN**2)
    return dataclasses.replace(target, mean=labels.mean, deviation=labels.deviation, unit=unit)


def clip_to_known_range(labels: np.ndarray, target: Target) -> np.ndarray:
    """Clip outliers by the range of a model's earlier labels. A small batch cannot show its own."""
    if not target.is_standardised:
        return labels
    if target.bounds:
        return clip_outliers(labels, *target.bounds)
    spread = 3 * target.deviation
    return clip_outliers(labels, target.mean - spread, target.mean + spread)


def is_id_name(column: str) -> bool:
    """Whether a column is named like an id, or is typed as one in RecBole's way: `user:token`."""
    return column.lower().endswith(":token") or bool(_ID_NAME.search(column))


def is_label_name(column: str) -> bool:
    return _RECBOLE_TYPE.sub("", name_key(column)) in _LABEL_NAMES


def guess_label(source: Source, excluded: Sequence[str]) -> str:
    """Return the column that is named like a label or, in a file with no header, the first."""
    columns = [column for column in source.table.columns if column not in excluded]
    candidates = [column for column in columns if is_label_name(column)]
    advice = Message("name the label column with `label`; ") + source.table.describe_columns()
    is_ambiguous = len(candidates) > 1 and columns[0] not in candidates
    if not columns or is_ambiguous:
        raise InputError(f"{source.name}: " + advice)
    if candidates:
        return candidates[0]
    if source.table.has_header:
        problem = "no column is named like a label, such as 'label' or 'clicked'"
        raise InputError(f"{source.name}: {problem}; " + advice)
    if _holds_ids(source, columns[0]):
        problem = f"{columns[0]!r} looks like an id or a time, not a label"
        raise InputError(f"{source.name}: {problem}; " + advice)
    return columns[0]


def require_weight_columns(source: Source, columns: Sequence[str]) -> None:
    """Refuse a source that lacks a weight column, since its rows would count in another unit."""
    for column in columns:
        if not source.find(column):
            raise InputError(
                f"{source.name} has no column {column!r}, which weighs the rows that the model is "
                "trained on; add it, with 1 for a row that counts once; "
                f"{source.table.describe_columns()}"
            )


def _holds_ids(source: Source, column: str) -> bool:
    """Whether a column numbers the rows, or has more distinct integers than a rating could."""
    batch = next(source.table.batches([column]), None)
    if batch is None or batch.cells.height < _MIN_ROWS_TO_DETECT_IDS:
        return False
    numbers = try_numbers(batch.cells.get_column(column), batch.decimal).to_numpy()
    if not np.all(numbers == np.floor(numbers)):
        return False
    n_distinct = len(np.unique(numbers))
    is_counter = n_distinct == len(numbers) and np.ptp(numbers) < 2 * len(numbers)
    return bool(is_counter) or n_distinct > _MAX_GRADES
