"""The scikit-learn estimators.

They are built up in four layers: `parameters` has the constructor, `state` the fitted model,
`training` the ways to fit it, and `base` the ways to use it. `public` has the six classes.
"""

from factorloom._click.estimators.public import (
    AutoClassifier,
    AutoRegressor,
    FFMClassifier,
    FFMRegressor,
    FMClassifier,
    FMRegressor,
    estimator_for,
)

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "FFMClassifier",
    "FFMRegressor",
    "FMClassifier",
    "FMRegressor",
    "estimator_for",
]
