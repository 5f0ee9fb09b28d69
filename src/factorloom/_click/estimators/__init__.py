"""The scikit-learn estimators."""

from factorloom._click.estimators.base import FFMClassifier, FFMRegressor, FMClassifier, FMRegressor, estimator_for

__all__ = ["FFMClassifier", "FFMRegressor", "FMClassifier", "FMRegressor", "estimator_for"]
