"""What every solver chooses for itself, from the size and shape of the data."""

from factorloom._fm.models.base import Shape, architecture
from factorloom._fm.params import TrainingSettings
from factorloom._fm.training_data import TrainingData

INIT_STD = 0.05  # of the starting factors
# Work is the number of weights that an epoch visits.
SLIGHT_WORK, CHEAP_WORK = 3e8, 2e9
_TOKEN_WORK = 48  # what a feature costs besides its factors


def cross_scale(mean_square_norm: float, strength: float | None) -> float:
    """Pairs grow with the square of the number of fields; this keeps their sum in step with the linear term."""
    return float(f"{2 * (strength or 1) / max(2, mean_square_norm - 1):.3g}")


def n_factors(asked: TrainingSettings, data: TrainingData) -> int:
    model = architecture(asked.model)
    return (
        model.default_factors(data.has_many_fields)
        if asked.n_factors is None
        else asked.n_factors * model.has_factors
    )


def sums_items(asked: TrainingSettings) -> bool:
    """A linear model learns too little from items that weigh 1/m. Crosses would grow too large with any more."""
    model = architecture(asked.model)
    has_factors = model.has_factors and asked.n_factors != 0
    return not model.has_crosses(int(has_factors))


def shape_of(settings: TrainingSettings, features: int, fields: int) -> Shape:
    assert settings.model and settings.n_factors is not None
    order = settings.order if architecture(settings.model).has_order else 2
    return Shape(settings.model, features, fields, settings.n_factors, order)


def work(settings: TrainingSettings, data: TrainingData) -> float:
    shape = shape_of(settings, 0, data.encoder_builder.count_fields())
    return data.n_tokens * (_TOKEN_WORK + architecture(settings.model).work(shape))
