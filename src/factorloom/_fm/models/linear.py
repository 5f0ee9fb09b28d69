"""The linear model, which is FM with no factors."""

from factorloom._fm.models.fm import FM


class Linear(FM):
    has_factors = False
    keras_layer = None


MODEL = Linear()
