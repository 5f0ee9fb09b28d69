"""How much each event says that its user likes its item.

Reading gives each event a signed weight, from its type, its quantity and its rating. Returns and
low ratings are negative. `net_weights` then settles those against the user's other events.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from factorloom._items.data.event_cells import EventCells
from factorloom._items.data.event_types import EventTypes
from factorloom._items.data.ratings import RatingRule
from factorloom._runtime.messages import notice
from factorloom._runtime.wording import Message
from factorloom._tables.roles import how_to_name
from factorloom.errors import InputError

DISLIKE = -np.inf  # The signed weight of a low rating.

_MAX_WEIGHT = 1e30
_ROUNDING_ERROR = 1e-5


class SignedWeights(NamedTuple):
    """Each event's signed weight, and whether its user has had the item, if anything says."""

    weight: np.ndarray
    has_had: np.ndarray | None

    def count_returns(self) -> int:
        is_return = (self.weight < 0) & (self.weight != DISLIKE)
        if self.has_had is not None:
            is_return &= self.has_had
        return int(np.count_nonzero(is_return))


@dataclass(frozen=True)
class FeedbackRules:
    """What a fit settled about weights, so that later events are weighed in the same way."""

    rating_rule: RatingRule | None = None
    event_weights: Mapping[str, float] = field(default_factory=dict)
    default_weight: float = 1.0  # For an event with neither a type nor a quantity.
    views_only: bool = False  # If nobody had had any item, a view hides its item.

    def weigh(self, cells: EventCells) -> SignedWeights:
        """Return the signed weights of some events."""
        if cells.event_types is not None:
            weight, has_had = self._weigh_types(cells)
        elif cells.quantities is not None:
            weight, has_had = self._weigh_quantities(cells.quantities)
        else:
            weight = np.full(len(cells), self.default_weight)
            has_had = None
        weight = np.clip(weight, -_MAX_WEIGHT, _MAX_WEIGHT)

        ratings = cells.ratings
        if ratings is not None and self.rating_rule is not None:
            _require_scale(self.rating_rule, cells, ratings)
            weight[self.rating_rule.is_low(ratings)] = DISLIKE
            if not self.rating_rule.likes_unrated:
                weight[np.isnan(ratings) & (weight > 0)] = 0
            if has_had is not None:
                has_had = has_had | ~np.isnan(ratings)
        return SignedWeights(weight.astype(np.float32), None if self.views_only else has_had)

    def _weigh_types(self, cells: EventCells) -> SignedWeights:
        """The type's weight is multiplied by any quantity. Either one's sign marks a return."""
        assert cells.event_types is not None
        codes, names = cells.event_types
        known_types = EventTypes(self.event_weights)
        type_weights = []
        type_has_had = []
        for code, name in enumerate(names.to_list()):
            event_type = known_types.find(name)
            if event_type is None:
                raise _unknown_type(cells, row=int(np.argmax(codes == code)), name=name)
            type_weights.append(known_types.signed_weight(event_type))
            type_has_had.append(event_type.has_had)

        weight = np.array(type_weights, np.float64)[codes]
        if cells.quantities is not None:
            quantity = np.nan_to_num(cells.quantities, nan=1).clip(-_MAX_WEIGHT, _MAX_WEIGHT)
            weight = weight * np.where(weight < 0, np.abs(quantity), quantity)
        return SignedWeights(weight, np.array(type_has_had, bool)[codes])

    def _weigh_quantities(self, quantities: np.ndarray) -> SignedWeights:
        """An empty quantity is a view among purchases, and must not outweigh any of them."""
        is_view = np.isnan(quantities)
        if not is_view.any():
            return SignedWeights(quantities, None)
        lightest = quantities[quantities > 0].min(initial=min(self.default_weight, 1))
        notice(f"{is_view.sum():,} event(s) have an empty weight, which counts as {lightest:g}")
        return SignedWeights(np.where(is_view, lightest, quantities), ~is_view)

    def to_meta(self) -> dict[str, Any]:
        rule = asdict(self.rating_rule) if self.rating_rule else {"min_rating": None}
        return rule | {
            "event_weights": dict(self.event_weights),
            "default_weight": self.default_weight,
            "views_only": self.views_only,
        }

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> Self:
        rating_rule = None
        if meta["min_rating"] is not None:
            rating_rule = RatingRule(
                meta["min_rating"], bool(meta["likes_unrated"]), meta["scale_top"]
            )
        event_weights = {name: float(value) for name, value in dict(meta["event_weights"]).items()}
        default_weight = float(meta["default_weight"])
        if not 0 < default_weight < np.inf or not np.isfinite([*event_weights.values()]).all():
            raise ValueError("the weight of a type of event is out of range")
        return cls(rating_rule, event_weights, default_weight, bool(meta["views_only"]))


def net_weights(
    user: np.ndarray,
    item: np.ndarray,
    weight: np.ndarray,
    time: np.ndarray | None,
    has_had: np.ndarray | None = None,
) -> np.ndarray:
    """Turn signed weights into weights of 0 or more, for each pair of a user and an item.

    A low rating cancels its pair's earlier events. A return is taken off the pair's purchases,
    and a removal from the cart off its other events. If all that was bought has been returned,
    the views that led to it no longer count either.
    """
    if not (weight < 0).any():
        return weight
    pair = (user.astype(np.int64) << 32) + item
    events = _events_of_mixed_pairs(pair, weight, time)
    rows = events["row"].to_numpy()
    signed = pl.col("weight")
    is_cancelled = (signed == DISLIKE).cum_sum(reverse=True).over("pair") > 0
    events = events.with_columns(weight=pl.when(is_cancelled).then(0.0).otherwise(signed))

    groups = ["pair"]
    if has_had is not None:
        events = events.with_columns(has_had=has_had[rows])
        groups.append("has_had")
    positive = signed.clip(lower_bound=0)
    kept_share = (signed.sum() / positive.sum()).over(groups).fill_nan(0)
    net = pl.when(kept_share > _ROUNDING_ERROR).then(positive * kept_share).otherwise(0.0)
    events = events.with_columns(net=net)

    if has_had is not None:
        has_return = ((signed < 0) & pl.col("has_had")).any().over("pair")
        keeps_nothing = (pl.col("net") * pl.col("has_had")).sum().over("pair") == 0
        events = events.with_columns(net=pl.col("net") * ~(has_return & keeps_nothing))

    net_weight = np.maximum(weight, 0)
    net_weight[rows] = events["net"].to_numpy()
    return net_weight


def _events_of_mixed_pairs(
    pair: np.ndarray, weight: np.ndarray, time: np.ndarray | None
) -> pl.DataFrame:
    """Return, in order of time, the events of the pairs that have weights of both signs."""
    events = pl.DataFrame({"pair": pair, "weight": weight}).with_row_index("row")
    negative_pairs = events.filter(pl.col("weight") < 0)["pair"]
    is_in_negative_pair = pl.col("pair").is_in(negative_pairs.implode())
    mixed_pairs = events.filter(pl.col("weight") > 0, is_in_negative_pair)["pair"]
    events = events.filter(pl.col("pair").is_in(mixed_pairs.implode()))
    if time is not None:
        times = np.nan_to_num(time[events["row"].to_numpy()], nan=-np.inf)
        events = events[np.argsort(times, kind="stable")]
    return events.cast({"weight": pl.Float64})


def _require_scale(rule: RatingRule, cells: EventCells, ratings: np.ndarray) -> None:
    if not rule.fits_scale(ratings):
        reason = f"is off the fit's scale, which ends at {rule.scale_top:g}"
        raise cells.batch.refuse(int(np.nanargmax(ratings)), cells.roles["rating"], reason)


def _unknown_type(cells: EventCells, row: int, name: str) -> InputError:
    error = cells.batch.refuse(row, cells.roles["event"], "is not a known type of event")
    return InputError(
        Message(
            "{error}. Give it a weight at the fit, as in `event={example}`, "
            "or do without the column by {turn_off}",
            error=error,
            example={name: 1},
            turn_off=how_to_name("event", ""),
        )
    )
