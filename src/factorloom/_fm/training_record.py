"""What a fitted model remembers about how it was trained.

The record is saved as JSON in the model file. Imported models, and those from older releases, lack
most of it, so every field has a default.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

from factorloom._fm.data.target import Target
from factorloom._fm.losses import get_loss


class UsedSettings(TypedDict, total=False):
    """The settings that training used, whether the user or the solver chose them."""

    solver: str
    n_factors: int | None
    learning_rate: float | None
    l2: float | None
    prior: float | None
    strength: float | None
    negative_rate: float
    l1: float
    sampled_rate: float
    half_life: int
    max_features: int
    min_count: int
    seed: int
    bits: int  # for a quantised model
    imported_from: str  # the tool that trained an imported model
    normalised: bool  # whether that tool scaled each row to unit length


@dataclass(frozen=True)
class Epoch:
    """One epoch, with its losses as the solver measures them."""

    epoch: int
    train_loss: float
    valid_loss: float | None
    seconds: float  # of the training pass alone


@dataclass(frozen=True)
class EpochLosses:
    """One epoch, with its losses in the measure that users see, such as RMSE."""

    epoch: int
    train_loss: float
    valid_loss: float | None


@dataclass(frozen=True)
class ValidationLoss:
    """The fitted model's loss on the validation rows."""

    measure: str  # such as "log_loss"
    value: float

    def to_json(self) -> dict[str, float]:
        return {f"valid_{self.measure}": self.value}

    @classmethod
    def from_json(cls, saved: Mapping[str, float]) -> Self:
        [(key, value)] = saved.items()
        return cls(key.removeprefix("valid_"), value)


@dataclass(frozen=True)
class BatchSummary:
    """The latest batch of continued training, measured before the model learned from it."""

    batch_rows: float
    batch_mean_label: float | None  # Many classes have no mean.
    batch_loss: float


@dataclass(frozen=True)
class LogHabits:
    """What is ordinary in a model's log, for the guard on continued training."""

    # From the first `sampled_rows` rows of the fit:
    slow_columns: list[str] = field(default_factory=list)  # They seldom change from row to row.
    passing_columns: list[str] = field(default_factory=list)  # Their values do not come back.
    # For ids that come and go, as news articles do: about how many rows each one lasts.
    lifetimes: dict[str, int] = field(default_factory=dict)
    repeated_share: float = 0.0  # of the rows that are a copy of another
    sampled_rows: int = 0
    # From the latest batches that were resumed with:
    usual_loss: float | None = None  # before it was learned, in the measure that users see
    constant_loss: float | None = None  # on the same rows; at first, on the validation rows
    usual_calibration: float | None = None  # its labels' total over that of its predictions
    recent_volumes: list[int] = field(default_factory=list)  # in rows
    lasting_faults: list[str] = field(default_factory=list)  # of columns, forced in and still there


@dataclass(frozen=True)
class TriedModel:
    """One of the models that `auto` trained, and its weight in the final blend."""

    model: str
    solver: str
    n_factors: int
    min_count: int
    valid_loss: float
    weight: float
    features: str = ""  # how it saw the table, if it had a choice


@dataclass(frozen=True)
class TrainingRecord:
    """The data, settings and results of a model's training."""

    rows: int | None = None  # in all of its training so far
    columns: list[str] | None = None  # of the training table
    left_out: dict[str, str] = field(default_factory=dict)  # unused columns, each with the reason
    weight_columns: list[str] = field(default_factory=list)  # those that later batches brought
    weight_unit: float | None = None  # the row weight that counts as 1
    profile: dict[str, Any] | None = None  # a saved `Profile`
    habits: LogHabits = LogHabits()

    asked: dict[str, Any] | None = None  # the parameters that the user gave, by name
    settings: UsedSettings = field(default_factory=lambda: UsedSettings())

    history: list[EpochLosses] = field(default_factory=list)
    best_epoch: int | None = None
    validation: ValidationLoss | None = None
    noise_variance: float | None = None  # of the labels, if the solver estimated it
    last_batch: BatchSummary | None = None
    tried: list[TriedModel] | None = None  # None unless `auto` chose the model

    def with_settings(self, changes: UsedSettings) -> Self:
        return dataclasses.replace(self, settings=self.settings | changes)

    def with_epochs(self, target: Target, epochs: Sequence[Epoch], best: Epoch) -> Self:
        """Return the record with the history of a new training run, which kept epoch `best`."""
        shown = target.shown_loss
        history = [
            EpochLosses(epoch.epoch, shown(epoch.train_loss), shown(epoch.valid_loss))
            for epoch in epochs
        ]
        validation = None
        if best.valid_loss is not None:
            validation = ValidationLoss(get_loss(target.loss).measure, shown(best.valid_loss))
        return dataclasses.replace(
            self, history=history, best_epoch=best.epoch, validation=validation
        )

    def history_dicts(self) -> list[dict[str, Any]]:
        """Return the history as plain values, as users and model files get it."""
        return [dict(vars(epoch)) for epoch in self.history]

    def results(self) -> dict[str, Any]:
        """Return what training found, under the keys that `describe` shows."""
        results: dict[str, Any] = {"best_epoch": self.best_epoch}
        if self.validation:
            results |= self.validation.to_json()
        if self.last_batch:
            results |= {key: one for key, one in vars(self.last_batch).items() if one is not None}
        if self.left_out:
            results["left_out"] = self.left_out
        if self.tried:
            results["tried"] = [dataclasses.asdict(model) for model in self.tried]
        return results

    def to_json(self) -> dict[str, Any]:
        saved = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        saved["weight_columns"] = self.weight_columns or None
        saved["history"] = self.history_dicts()
        saved["validation"] = self.validation.to_json() if self.validation else {}
        if self.last_batch:
            saved["update"] = dataclasses.asdict(self.last_batch)
        if self.habits != LogHabits():
            saved["habits"] = dataclasses.asdict(self.habits)
        if self.tried is not None:
            saved["tried"] = [dataclasses.asdict(model) for model in self.tried]
        return {key: value for key, value in saved.items() if value is not None}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        fields = {name: saved[name] for name in _PLAIN_FIELDS if name in saved}
        fields["history"] = [EpochLosses(**epoch) for epoch in saved.get("history", ())]
        if saved.get("validation"):
            fields["validation"] = ValidationLoss.from_json(saved["validation"])
        if saved.get("update"):
            fields["last_batch"] = BatchSummary(**saved["update"])
        if "habits" in saved:
            fields["habits"] = LogHabits(**saved["habits"])
        if "tried" in saved:
            fields["tried"] = [TriedModel(**model) for model in saved["tried"]]
        return cls(**fields)


# The fields that JSON can hold as they are.
_PLAIN_FIELDS = (
    "rows",
    "columns",
    "left_out",
    "weight_columns",
    "weight_unit",
    "profile",
    "asked",
    "settings",
    "best_epoch",
    "noise_variance",
)
