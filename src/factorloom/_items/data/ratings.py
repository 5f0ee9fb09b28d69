"""Which ratings count as likes."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

_USUAL_SCALE_TOPS = (5, 10, 100)
_OTHER_SCALE_TOPS = (2, 3, 4, 6, 7)
_MIN_RATINGS_FOR_OTHER_SCALE = 30
_LIKED_SHARE_OF_TOP = 0.7


@dataclass(frozen=True)
class RatingRule:
    """A rating of at least `min_rating` is a like.

    A threshold that the user gives also rules out the events with no rating. One that was
    inferred does not, and records the top of the scale that it came from.
    """

    min_rating: float
    likes_unrated: bool = False
    scale_top: float | None = None

    @classmethod
    def from_scale(cls, ratings: np.ndarray) -> Self | None:
        """Infer the rule from the scale of a fit's ratings. Return None if all are missing."""
        ratings = ratings[~np.isnan(ratings)]
        if not len(ratings):
            return None
        highest = _highest(ratings)
        is_centred_on_zero = highest > 0 and ratings.min() <= -highest / 2
        if is_centred_on_zero:
            return cls(float(ratings[ratings > 0].min()), likes_unrated=True)
        if highest <= 1:
            return cls(0.5, likes_unrated=True, scale_top=1)

        are_whole = not np.any(ratings % 1)
        if are_whole and _fill_other_scale(ratings, int(highest)):
            top = highest
        else:
            top = next((top for top in _USUAL_SCALE_TOPS if highest <= top), highest)
        threshold = round(_LIKED_SHARE_OF_TOP * top, 6)
        min_rating = math.ceil(threshold) if are_whole else threshold
        return cls(min_rating, likes_unrated=True, scale_top=top)

    def fits_scale(self, ratings: np.ndarray) -> bool:
        """Return whether later ratings could be on the fit's scale."""
        ratings = ratings[~np.isnan(ratings)]
        return self.scale_top is None or not len(ratings) or _highest(ratings) <= self.scale_top

    def is_low(self, ratings: np.ndarray) -> np.ndarray:
        rounding_error = 1e-7 * abs(self.min_rating)
        return ratings < self.min_rating - rounding_error


def _highest(ratings: np.ndarray) -> float:
    """Return the 99th percentile, so that an outlier does not set the scale."""
    return float(np.quantile(ratings, 0.99, method="higher"))


def _fill_other_scale(ratings: np.ndarray, top: int) -> bool:
    """Return whether whole ratings use every step of a scale such as 1 to 3, and go no further."""
    if top not in _OTHER_SCALE_TOPS or len(ratings) < _MIN_RATINGS_FOR_OTHER_SCALE:
        return False
    steps = set(np.unique(ratings).tolist())
    return steps >= set(range(1, top + 1)) and top + 1 not in steps
