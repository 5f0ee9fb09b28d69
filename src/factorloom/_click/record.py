"""What a model remembers of its training."""

import math
from typing import Any

from factorloom._click.data.target import Target
from factorloom._click.params import Settings
from factorloom._click.solvers.epochs import Epoch

_CHOSEN = ("solver", "n_factors", "min_count", "learning_rate", "l2", "prior", "strength", "negative_rate", "seed")
_MEASURES = {"logistic": "log_loss", "squared": "rmse", "softmax": "softmax_loss"}


def shown_loss(loss: Any, target: Target) -> Any:
    """A squared loss as the RMSE of the labels themselves."""
    return math.sqrt(2 * loss) * target.deviation if target.loss == "squared" and loss else loss


def training_record(settings: Settings, target: Target, history: list[Epoch], best: Epoch) -> dict[str, Any]:
    validation = {f"valid_{_MEASURES[target.loss]}": shown_loss(best.valid_loss, target)}
    return {
        "settings": {name: getattr(settings, name) for name in _CHOSEN},
        "history": [
            {
                "epoch": epoch.epoch,
                "train_loss": shown_loss(epoch.train_loss, target),
                "valid_loss": shown_loss(epoch.valid_loss, target),
            }
            for epoch in history
        ],
        "best_epoch": best.epoch,
        "validation": {} if best.valid_loss is None else validation,
    }
