"""Training and scoring on Apache Spark. It needs the `spark` extra, and Java 17 or later.

`_fitting` shows the steps of a click model's fit, each of which has a module of its own.
"""

from factorloom._runtime.extras import require_extra

require_extra("spark")

from factorloom.spark._estimators import (  # noqa: E402
    FFMClassifier,
    FFMRegressor,
    FMClassifier,
    FMRegressor,
)
from factorloom.spark._model import ClickModel  # noqa: E402
from factorloom.spark._recommenders import fit_tenmf, recommend  # noqa: E402

__all__ = [
    "ClickModel",
    "FFMClassifier",
    "FFMRegressor",
    "FMClassifier",
    "FMRegressor",
    "fit_tenmf",
    "recommend",
]
