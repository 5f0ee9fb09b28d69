"""What a model remembers of its training."""

from dataclasses import dataclass
from typing import Any

from factorloom._click.data.target import Target
from factorloom._click.model import FittedModel
from factorloom._click.params import Settings
from factorloom._click.solvers.epochs import Epoch
from factorloom._runtime.parameters import ParameterTable

_SHOWN = ("solver", "n_factors", "learning_rate", "l2", "prior", "strength", "negative_rate")
_IF_SET = ("l1", "sampled_rate", "half_life")
MEASURES = {"logistic": "log_loss", "squared": "rmse", "softmax": "softmax_loss"}


@dataclass(frozen=True)
class Fit:
    model: FittedModel
    epochs: list[Epoch]

    @property
    def history(self) -> list[dict[str, Any]]:
        """As in the model, and with each epoch's seconds."""
        pairs = zip(self.model.training["history"], self.epochs, strict=True)
        return [shown | {"seconds": epoch.seconds} for shown, epoch in pairs]


def asked_record(*tables: ParameterTable) -> dict[str, Any]:
    return {"asked": {name: value for table in tables for name, value in table.changed().items()}}


def training_record(
    settings: Settings, min_count: int, seed: int, target: Target, history: list[Epoch], best: Epoch
) -> dict[str, Any]:
    shown, shown_settings = (
        target.shown_loss,
        [*_SHOWN, *(name for name in _IF_SET if getattr(settings, name) is not None)],
    )
    return {
        "settings": {name: getattr(settings, name) for name in shown_settings} | {"min_count": min_count, "seed": seed},
        "history": [
            {"epoch": epoch.epoch, "train_loss": shown(epoch.train_loss), "valid_loss": shown(epoch.valid_loss)}
            for epoch in history
        ],
        "best_epoch": best.epoch,
        "validation": {} if best.valid_loss is None else {f"valid_{MEASURES[target.loss]}": shown(best.valid_loss)},
    }
