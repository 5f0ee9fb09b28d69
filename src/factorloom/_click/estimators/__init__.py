"""The scikit-learn estimators."""

from factorloom._click.estimators.base import (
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
