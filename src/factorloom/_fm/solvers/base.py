"""What a solver must provide, and the result of one training run."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import ClassVar

from factorloom._fm.model import FittedModel
from factorloom._fm.models.base import Architecture
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers import defaults
from factorloom._fm.training_data import EncodedSplit, TrainingData
from factorloom._fm.training_record import Epoch
from factorloom._runtime.threads import Workers


@dataclass(frozen=True)
class Trial:
    """One training run and its result."""

    settings: TrainingSettings  # with every choice made
    data: EncodedSplit
    members: list[Weights]  # the heads of one model, or those of each sample in turn
    link: str
    history: list[Epoch]
    noise_variance: float = 0.0  # of the standardised labels, if the solver estimates it
    shrink_factor: float = 1.0  # It is below 1 if the scores were shrunk towards a constant.
    final_loss: float | None = None  # the validation loss, if shrinking or blending changed it

    @property
    def best(self) -> Epoch:
        """The epoch whose weights were kept."""
        if self.data.valid is None or not self.settings.early_stop:
            return self.history[-1]
        return min(self.history, key=lambda epoch: epoch.valid_loss or 0)

    @property
    def loss(self) -> float:
        """The validation loss, or 0 without validation rows."""
        return self.final_loss or self.best.valid_loss or 0.0


@dataclass
class Solver(ABC):
    """Trains on one data set, as many times as choosing the settings takes.

    A fit calls `select` and then `finish`. A solver's module names its subclass `SOLVER`.
    *Work* is an estimate of time that is the same on every machine: the number of weights visited.
    """

    resumable: ClassVar[bool] = False
    tunable: ClassVar[bool] = False
    takes_l1: ClassVar[bool] = False
    usual_model: ClassVar[str | None] = None  # None means the first in the registry that suits.

    data: TrainingData
    asked: TrainingSettings  # The user's settings, in which None leaves the choice to the solver.
    seed: int
    workers: Workers
    earlier: FittedModel | None = None  # the model to resume from
    on_improvement: Callable[[Trial], None] | None = None  # It gets the best trial so far.
    work_done: float = 0.0

    @staticmethod
    def supports(model: Architecture) -> bool:
        return True

    @abstractmethod
    def default_settings(self) -> TrainingSettings:
        """Fill in what the user left open, without training. Refuse what the solver cannot do."""

    @abstractmethod
    def train(
        self,
        settings: TrainingSettings,
        rows: EncodedSplit,
        workers: Workers,
        checkpoints: bool = False,
    ) -> Trial:
        """Train once. With `checkpoints`, call `on_improvement` after each better epoch."""

    def epoch_work(self, settings: TrainingSettings) -> float:
        return defaults.work(settings, self.data)

    @abstractmethod
    def affordable(self, settings: TrainingSettings | None, work: float) -> TrainingSettings | None:
        """Cut these settings, or the defaults, down to about this much work. None if impossible."""

    def select(self) -> Trial:
        """Train with the solver's own choice of settings."""
        settings = self.default_settings()
        rows = self.data.encoded(settings.early_stop, last_use=True)
        return self.train(settings, rows, self.workers, checkpoints=True)

    def finish(self, trial: Trial) -> Trial:
        """Make the chosen trial ready for use. It may now learn from the held-out rows too."""
        return trial


def solver_class(name: str) -> type[Solver]:
    return import_module(f"{__package__}.{name}").SOLVER
