"""How much each event says that its user likes its item, from weights, returns and ratings."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from factorloom._runtime.messages import notice

DISLIKE = -np.inf  # The weight of a low rating, until `net_weights` has settled it.

_HEAVIEST = 1e30
_SCALE_TOPS = (5, 10, 100)
_LIKED_FROM = 0.7  # of the top of the scale
_ROUNDING = 1e-5


@dataclass(frozen=True)
class RatingRule:
    """Which rows are likes. A threshold that the user gives also leaves out the rows with no rating."""

    min_rating: float
    likes_unrated: bool = False
    scale_top: float | None = None  # If the threshold came from it.

    @classmethod
    def from_scale(cls, ratings: np.ndarray) -> Self | None:
        """The rule for the scale that these ratings are on; None if all are missing."""
        ratings = ratings[~np.isnan(ratings)]
        if not len(ratings):
            return None
        highest = _highest(ratings)
        if (
            ratings.min() <= -highest / 2 and ratings.min() < 0 < highest
        ):  # Such as -1 and 1, or -10 to 10.
            return cls(float(ratings[ratings > 0].min()), likes_unrated=True)
        if highest <= 1:
            return cls(0.5, likes_unrated=True, scale_top=1)
        top = next((top for top in _SCALE_TOPS if highest <= top), highest)
        threshold = round(_LIKED_FROM * top, 6)
        are_whole = not (ratings % 1).any()
        return cls(
            math.ceil(threshold) if are_whole else threshold, likes_unrated=True, scale_top=top
        )

    def fits_scale(self, ratings: np.ndarray) -> bool:
        ratings = ratings[~np.isnan(ratings)]
        return self.scale_top is None or not len(ratings) or _highest(ratings) <= self.scale_top

    def is_low(self, ratings: np.ndarray) -> np.ndarray:
        return ratings < self.min_rating - 1e-7 * abs(self.min_rating)


def _highest(ratings: np.ndarray) -> float:
    """A stray value does not set the scale."""
    return float(np.quantile(ratings, 0.99, method="higher"))


def signed_weights(
    n_rows: int,
    weights: np.ndarray | None,
    ratings: np.ndarray | None,
    rule: RatingRule | None,
    usual_weight: float,
) -> np.ndarray:
    """Each row's weight: negative for a return, and DISLIKE for a low rating. Either column may be absent."""
    weights = (
        np.full(n_rows, usual_weight)
        if weights is None
        else np.clip(weights, -_HEAVIEST, _HEAVIEST)
    )
    is_empty = np.isnan(weights)
    if is_empty.any():  # Such as a view among purchases, which must not outweigh any of them.
        least = weights[weights > 0].min(initial=min(usual_weight, 1))
        weights[is_empty] = least
        notice(f"{is_empty.sum():,} event(s) have an empty weight, which counts as {least:g}")
    if ratings is not None and rule is not None:
        weights[rule.is_low(ratings)] = DISLIKE
        if not rule.likes_unrated:
            weights[np.isnan(ratings) & (weights > 0)] = 0
    return weights.astype(np.float32)


def is_return(weights: np.ndarray) -> np.ndarray:
    return (weights < 0) & (weights != DISLIKE)


def net_weights(
    user: np.ndarray, item: np.ndarray, weight: np.ndarray, time: np.ndarray | None
) -> np.ndarray:
    """Weights of 0 or more. A low rating cancels its pair's earlier events, and a return is taken off their total."""
    if not (weight < 0).any():
        return weight
    pair = (user.astype(np.int64) << 32) + item
    events = pl.DataFrame({"pair": pair, "weight": weight}).with_row_index("row")
    negative_pairs = events.filter(pl.col("weight") < 0)["pair"]
    mixed_pairs = events.filter(
        pl.col("weight") > 0, pl.col("pair").is_in(negative_pairs.implode())
    )["pair"]
    events = events.filter(pl.col("pair").is_in(mixed_pairs.implode()))
    if time is not None:
        times = np.nan_to_num(time[events["row"].to_numpy()], nan=-np.inf)
        events = events[np.argsort(times, kind="stable")]

    is_cancelled = (pl.col("weight") == DISLIKE).cum_sum(reverse=True).over("pair") > 0
    events = events.with_columns(
        weight=pl.when(is_cancelled).then(0.0).otherwise(pl.col("weight").cast(pl.Float64))
    )
    bought = pl.col("weight").clip(lower_bound=0)
    kept_share = (pl.col("weight").sum() / bought.sum()).over("pair").fill_nan(0)
    events = events.with_columns(
        weight=pl.when(kept_share > _ROUNDING).then(bought * kept_share).otherwise(0.0)
    )

    net = np.maximum(weight, 0)
    net[events["row"].to_numpy()] = events["weight"].to_numpy()
    return net
