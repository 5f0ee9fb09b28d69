"""What `auto` tries. Members differ in their model, and in how they see the table."""

from enum import IntEnum
from typing import NamedTuple

_LINEAR_RATE = 0.3  # With no crosses, the linear weights have further to go.


class Fields(IntEnum):
    """Which of the encoder's fields a member uses. Each choice includes the earlier ones."""

    COLUMNS = 0
    BEST_CELLS = 1  # the first half of them
    CELLS = 2
    STATISTICS = 3


class Recipe(NamedTuple):
    model: str  # Only pairwise models can be merged into one.
    solver: str
    fields: Fields = Fields.COLUMNS
    knots: int = 16
    has_steps: bool = False
    has_trend: bool = False
    min_count: int | None = None  # None for that of a single model
    learning_rate: float | None = None

    @property
    def kind(self) -> tuple[str, str]:
        return self.model, self.solver


# These follow the default model. What they leave unexplained shows which cells are needed.
FIRST_RECIPES = (
    Recipe("fm", "gibbs", knots=32, has_trend=True),
    Recipe("fm", "gibbs", knots=8, has_steps=True),
    Recipe("linear", "adagrad", learning_rate=_LINEAR_RATE, has_trend=True),
)
# The most promising come first, since the budget may end at any time.
LATER_RECIPES = (
    Recipe("ffm", "adagrad", Fields.STATISTICS, has_trend=True),
    Recipe("fm", "gibbs", Fields.CELLS, knots=12, has_trend=True),
    Recipe("fm", "adagrad", Fields.STATISTICS, knots=6, has_trend=True),
    Recipe("fwfm", "adagrad", Fields.BEST_CELLS, has_trend=True),
    Recipe("ffm", "adagrad", Fields.BEST_CELLS, knots=8, has_steps=True),
    Recipe("linear", "adagrad", Fields.STATISTICS, knots=24, learning_rate=_LINEAR_RATE),
    Recipe("fm", "gibbs", Fields.STATISTICS, knots=20, has_trend=True),
)
