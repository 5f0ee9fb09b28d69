"""Why the ranker lists a place: the groups of signals that add most to its score, each with the fact behind it."""

import numpy as np

from factorloom._poi.data.geography import distance_km
from factorloom._poi.models.ranker.pairs import Pairs
from factorloom._poi.models.ranker.second_stage import SecondStage
from factorloom._poi.models.ranker.signals import GROUPS, SIGNALS

_MOST_REASONS = 3
_LEAST_SHARE = 0.15  # Of what the strongest reason adds.
_NEAR_KM = 5


def explain(pairs: Pairs, stage: SecondStage) -> list[str]:
    membership = np.array([[SIGNALS[name].group == group for group in GROUPS] for name in stage.names])
    added, wording = stage.terms(pairs.matrix(stage.names)) @ membership, _Wording(pairs)
    reasons = []
    for pair, amounts in enumerate(added):
        strongest = [group for group in np.argsort(-amounts) if amounts[group] > max(0, _LEAST_SHARE * amounts.max())]
        said = list(filter(None, (wording.of(GROUPS[group], pair) for group in strongest)))
        reasons.append("; ".join(said[:_MOST_REASONS]) or "no strong reason: the best of those left")
    return reasons


class _Wording:
    """A group gets words only where the plain fact is true of the pair."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, self._visits, self._facts = pairs, pairs.block.stage.visits, pairs.block.stage.places
        self._friends, self._timely = pairs.friends_who_went().round(), pairs.hour() > 0
        self._liked = pairs.liked_category() > 0 if self._visits.place_categories is not None else None

    def of(self, group: str, pair: int) -> str | None:
        place = int(self._pairs.place[pair])
        match group:
            case "collaborative":
                return "people with similar places go there"
            case "social" if count := int(self._friends[pair]):
                return f"{count} friends have been" if count > 1 else "a friend has been"
            case "spatial":
                return self._closest(pair, place)
            case "hourly" if self._timely[pair]:
                return "popular at this hour"
            case "category" if self._visits.place_categories is not None and self._liked is not None:
                category = self._visits.place_categories[place]
                return category and (
                    f"a kind that they like ({category})"
                    if self._liked[pair]
                    else f"a good hour for its kind ({category})"
                )
            case "popularity" if (count := int(self._facts.visitors[place])) > 1:
                return f"{count:,} visitors"
            case "recency" if self._facts.new_visitors_lately[place] >= 1:
                return "has had new visitors lately"
        return None

    def _closest(self, pair: int, place: int) -> str | None:
        block, query = self._pairs.block, self._pairs.query[pair]
        starts, entries = block.own
        own, coordinates = (
            block.histories.place[entries[starts[query] : starts[query + 1]]],
            self._visits.place_coordinates,
        )
        distances = np.nan_to_num(distance_km(coordinates[own], coordinates[place]), nan=np.inf)
        if (km := distances.min(initial=np.inf)) > _NEAR_KM:
            return None
        if place in own:
            return "one of their own places"
        length = f"{max(10, round(km * 100) * 10)} m" if km < 1 else f"{km:.1f} km"
        return f"{length} from {self._visits.place_label(own[distances.argmin()])}, where they have been"
