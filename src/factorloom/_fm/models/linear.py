"""The linear model: FM with no factors."""

from factorloom._fm.models.fm import FM


class Linear(FM):
    has_factors, keras_layer = False, None


MODEL = Linear()
