"""What a solver is."""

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
    """One training run. Every choice in `settings` has been made."""

    settings: TrainingSettings
    data: EncodedSplit
    members: list[Weights]
    link: str
    history: list[Epoch]
    noise_variance: float = 0.0  # of the standardised labels, if the solver learns it
    shrink_factor: float = (
        1.0  # that is left of its scores, if it had to be shrunk towards the constant
    )
    final_loss: float | None = (
        None  # on the validation rows, if shrinking or blending has changed it
    )

    @property
    def best(self) -> Epoch:
        if self.data.valid is None or not self.settings.early_stop:
            return self.history[-1]
        return min(self.history, key=lambda epoch: epoch.valid_loss or 0)

    @property
    def loss(self) -> float:
        return self.final_loss or self.best.valid_loss or 0.0


@dataclass
class Solver(ABC):
    """Trains on one set of data, as often as the choice of settings needs. Its module names it `SOLVER`."""

    resumable: ClassVar[bool] = False
    tunable: ClassVar[bool] = False
    takes_l1: ClassVar[bool] = False
    usual_model: ClassVar[str | None] = None  # if it is not the first that suits

    data: TrainingData
    asked: TrainingSettings
    seed: int
    workers: Workers
    earlier: FittedModel | None = None  # to go on from
    on_improvement: Callable[[Trial], None] | None = None  # gets the best trial so far
    work_done: float = 0.0

    @staticmethod
    def supports(model: Architecture) -> bool:
        return True

    @abstractmethod
    def default_settings(self) -> TrainingSettings:
        """Every setting, without any training. It refuses those that it cannot follow."""

    @abstractmethod
    def train(
        self,
        settings: TrainingSettings,
        rows: EncodedSplit,
        workers: Workers,
        checkpoints: bool = False,
    ) -> Trial:
        """Train once, with settings that are all chosen."""

    def epoch_work(self, settings: TrainingSettings) -> float:
        """About how many weights an epoch visits."""
        return defaults.work(settings, self.data)

    @abstractmethod
    def affordable(self, settings: TrainingSettings | None, work: float) -> TrainingSettings | None:
        """These settings, or else its first choice, cut down to about this much work; None if they cannot be."""

    def select(self) -> Trial:
        """The trial with the solver's own choice of settings."""
        first = self.default_settings()
        return self.train(
            first,
            self.data.encoded(first.early_stop, last_use=True),
            self.workers,
            checkpoints=True,
        )

    def finish(self, trial: Trial) -> Trial:
        """Make the chosen trial ready for use. Rows that were held out have done their work, and may be learned too."""
        return trial


def solver_class(name: str) -> type[Solver]:
    return import_module(f"{__package__}.{name}").SOLVER
