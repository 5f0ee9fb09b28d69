"""Types of event, such as views, purchases and returns, and what each counts for."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from factorloom._recommend.reading.names import split_words
from factorloom._tables import name_key


class EventType(NamedTuple):
    """A weight, and whether the user has had the item. A negative weight takes an event back."""

    weight: float
    has_had: bool


_USUAL_TYPES = {
    "impression": EventType(0.0, has_had=False),
    "view": EventType(0.2, has_had=False),
    "wishlist": EventType(0.5, has_had=False),
    "cart": EventType(0.5, has_had=False),
    "removefromcart": EventType(-1.0, has_had=False),
    "purchase": EventType(1.0, has_had=True),
    "play": EventType(1.0, has_had=True),
    "return": EventType(-1.0, has_had=True),
}
_SYNONYMS = {
    "impression": split_words("viewitemlist"),
    "view": split_words(
        "views viewed pv pageview productview productviewed itemview viewitem detail detailview "
        "click clicks clicked productclick productclicked selectitem"
    ),
    "wishlist": split_words("addtowishlist fav favorite favourite bookmark save"),
    "cart": split_words(
        "carts addtocart addcart addedtocart basket addtobasket productadded viewcart checkout "
        "begincheckout addshippinginfo addpaymentinfo"
    ),
    "removefromcart": split_words("removefrombasket removecart productremoved"),
    "purchase": split_words(
        "purchases purchased buy bought transaction order orders ordered ordercompleted sale"
    ),
    "play": split_words("watch listen read download like rate rating review"),
    "return": split_words("returns returned refund refunded cancel cancelled canceled dislike"),
}
_USUAL_NAME = {name: name for name in _USUAL_TYPES}
for _name, _synonyms in _SYNONYMS.items():
    _USUAL_NAME.update(dict.fromkeys(_synonyms, _name))


class EventTypes:
    """The usual types of event, with the weights that the user gave or the fit recorded.

    A weight for a usual type, such as `cart`, also serves its synonyms, such as `add_to_cart`.
    """

    def __init__(self, weights: Mapping[str, float]) -> None:
        self._weights = {name_key(name): weight for name, weight in weights.items()}

    def find(self, name: str) -> EventType | None:
        """Return the type of this name, or None if it is unusual and has no weight."""
        key = name_key(name)
        usual_name = _USUAL_NAME.get(key)
        if usual_name is not None:
            usual = _USUAL_TYPES[usual_name]
            weight = self._weights.get(key, self._weights.get(usual_name, usual.weight))
            return EventType(weight, usual.has_had)
        if key not in self._weights:
            return None
        # An unusual type is like a purchase if it weighs as much as one usually does.
        return EventType(self._weights[key], has_had=abs(self._weights[key]) >= 1)

    def signed_weight(self, event_type: EventType) -> float:
        """Return what one event adds to its pair's total.

        A weight of -1 takes back one whole purchase, or one addition to the cart, whatever
        those weigh.
        """
        if event_type.weight >= 0:
            return event_type.weight
        known_types = self._types_of([*self._weights, "purchase", "cart"])
        heaviest = max(known.weight for known in known_types if known.has_had == event_type.has_had)
        return event_type.weight * max(heaviest, 0)

    def _types_of(self, names: Iterable[str]) -> list[EventType]:
        return [event_type for event_type in map(self.find, names) if event_type is not None]
