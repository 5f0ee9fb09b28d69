"""The bodies of the recommenders' requests, made from the tables in `_recommend/options.py`."""

from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, create_model

from factorloom._items.options import ITEMS
from factorloom._poi.options import PLACES
from factorloom._recommend import options
from factorloom._recommend.options import OptionTable, RecommenderKind
from factorloom._server.schemas import Answer, Body

MAX_K = 1000
MAX_RECENT = 200
MAX_NAMES = 100
MAX_LISTED = 10_000  # In all the lists of one reply, and in each list of a request.

_Id = Annotated[str, Field(max_length=1000)] | int
_Ids = Annotated[list[_Id], Field(max_length=MAX_LISTED)]
_Time = Annotated[str, Field(max_length=100)] | int | float
_Condition = Annotated[str, Field(max_length=10_000)]
_K_FIELD: Any = (int, Field(10, ge=1, le=MAX_K))
_ITEM_OR_ITEMS = Field(validation_alias=AliasChoices("items", "item"))
_ColumnValues = dict[str, str | int | float | bool | list[_Id] | None]


class ItemEvent(Body):
    item: _Id
    time: _Time | None = None


class _When(Body):
    hour: _Time | None = None
    weekday: _Id | None = None
    time: _Time | None = None


class Visit(_When):
    place: _Id


class PlaceQueryRow(_When):
    user: _Id | None = None
    history: _Ids | None = None
    lat: float | None = Field(None, description="With lon, where the user is.")
    lon: float | None = None


class RecommenderBodies(NamedTuple):
    """The body of each route, for one kind of recommender."""

    recommend: type[BaseModel]
    similar: type[BaseModel]


def _bodies(kind: RecommenderKind, event: Any, query_row: Any) -> RecommenderBodies:
    """Make the bodies, given the types of one event in a history and of one row in a batch."""
    queries = Annotated[list[query_row], Field(min_length=1, max_length=MAX_LISTED)]
    item = Field(validation_alias=AliasChoices(kind.noun, "item"))
    recommend = create_model(
        f"Recommend{kind.noun.title()}s",
        __base__=Body,
        **_fields(kind, kind.query, event),
        queries=(queries | None, None),
        k=_K_FIELD,
        **_fields(kind, kind.options, event),
    )
    similar = create_model(
        f"Similar{kind.noun.title()}s",
        __base__=Body,
        item=(_Id, item),
        k=_K_FIELD,
        **_fields(kind, kind.filters, event),
    )
    return RecommenderBodies(recommend, similar)


def _fields(kind: RecommenderKind, table: type[OptionTable], event: Any) -> dict[str, Any]:
    """Return the type and default of each option. No JSON type can name a file of the server's."""
    events = list[event] | list[_Id]
    json_types = {
        bool: bool,
        int: Annotated[int, Field(ge=0, le=MAX_LISTED)],
        float | None: float | None,
        options.Id: _Id | None,
        options.Ids: _Ids | None,
        options.History: Annotated[events, Field(max_length=MAX_LISTED)] | None,
        options.Session: Annotated[events, Field(max_length=MAX_RECENT)] | None,
        options.Names: Annotated[list[_Id], Field(max_length=MAX_NAMES)] | _Id | None,
        options.Time: _Time | None,
        options.Position: Annotated[list[float], Field(min_length=2, max_length=2)] | None,
        options.ColumnValues: _ColumnValues | None,
        options.Conditions: list[_Condition] | _Condition | None,
        options.Limits: dict[_Condition, int] | None,
        options.Boosts: dict[_Condition, float] | None,
    }
    fields = {}
    for entry in table.entries():
        field = Field(entry.default, description=kind.reword(entry.about.description))
        fields[entry.name] = (json_types[entry.annotation], field)
    return fields


ITEM_BODIES = _bodies(ITEMS, event=ItemEvent, query_row=_ColumnValues)
PLACE_BODIES = _bodies(PLACES, event=Visit, query_row=PlaceQueryRow)


class ListedItems(Answer):
    items: list[dict[str, Any]]


class ListedPlace(BaseModel):
    model_config = ConfigDict(extra="allow")

    place: str
    score: float | None = None


class ListedPlaces(Answer):
    places: list[ListedPlace]


TogetherBody = create_model(
    "Together",
    __base__=Body,
    items=(_Id | Annotated[list[_Id], Field(max_length=MAX_RECENT)], _ITEM_OR_ITEMS),
    k=_K_FIELD,
    **_fields(ITEMS, ITEMS.filters, ItemEvent),
)
