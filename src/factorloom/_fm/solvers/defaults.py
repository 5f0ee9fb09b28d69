"""The choices that every solver makes in the same way, from the size and shape of the data."""

from factorloom._fm.models.base import Shape, architecture
from factorloom._fm.params import TrainingSettings
from factorloom._fm.training_data import TrainingData

INIT_STD = 0.05  # the standard deviation of the initial factors
# Up to this work for an epoch, several fits take only seconds.
CHEAP_WORK = 2e9
# Up to this, there is time to search the learning rate and the strength of the crosses too.
SLIGHT_WORK = 3e8
_TOKEN_WORK = 48  # what a token costs besides its factors


def cross_scale(mean_square_norm: float, strength: float | None) -> float:
    """Return a scale that keeps the cross term about as large as the linear term.

    Without it, the cross term would grow with the square of the number of fields.
    """
    scale = 2 * (strength or 1) / max(2, mean_square_norm - 1)
    return float(f"{scale:.3g}")


def n_factors(asked: TrainingSettings, data: TrainingData) -> int:
    model = architecture(asked.model)
    if asked.n_factors is None:
        return model.default_factors(data.has_many_fields)
    return asked.n_factors if model.has_factors else 0


def sums_items(asked: TrainingSettings) -> bool:
    """Return whether the m items of a list should each have the value 1, rather than 1/m.

    A linear model learns too little from 1/m, but crosses would grow too large with 1.
    """
    model = architecture(asked.model)
    has_factors = model.has_factors and asked.n_factors != 0
    return not model.has_crosses(int(has_factors))


def shape_of(settings: TrainingSettings, features: int, fields: int) -> Shape:
    assert settings.model and settings.n_factors is not None
    order = settings.order if architecture(settings.model).has_order else 2
    return Shape(settings.model, features, fields, settings.n_factors, order)


def work(settings: TrainingSettings, data: TrainingData) -> float:
    """Return about how many weights an AdaGrad epoch visits."""
    shape = shape_of(settings, 0, data.n_fields)
    passes = 2 * data.target.n_heads if data.target.is_multiclass else 1  # A class is scored too.
    return passes * data.n_tokens * (_TOKEN_WORK + architecture(settings.model).work(shape))
