"""The bodies of requests and replies, and their limits."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

MAX_BODY_BYTES = 4 * 2**20
MAX_ROWS = 10_000
MAX_EXPLAINED_ROWS = 100
MAX_K = 1000
MAX_RECENT = 200
MAX_CATEGORIES = 100
MAX_PLACES = 10_000  # In all the lists of one reply, and in each list of a request.

Id = Annotated[str, Field(max_length=1000)] | int
Hour = Annotated[str, Field(max_length=100)] | int | float
Time = Hour
Ids = Annotated[list[Id], Field(max_length=MAX_PLACES)]
Position = Annotated[list[float], Field(min_length=2, max_length=2)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Predict(_Body):
    rows: list[dict[str, Any]] = Field(max_length=MAX_ROWS, description="Raw rows by column name.")


class Explain(_Body):
    rows: list[dict[str, Any]] = Field(max_length=MAX_EXPLAINED_ROWS)
    top: int = Field(20, ge=0, le=1000, description="Terms for each row; 0 for all.")
    by_field: bool = False


class Rank(_Body):
    context: dict[str, Any] = Field(description="The columns that all the candidates share.")
    candidates: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_ROWS)
    k: int = Field(10, ge=1, le=MAX_ROWS)


class _Scope(_Body):
    k: int = Field(10, ge=1, le=MAX_K)
    near: Position | None = Field(None, description="Lat and lon.")
    within_km: float | None = None
    allow: Ids | None = None
    exclude: Ids | None = None
    category: Annotated[list[Id], Field(max_length=MAX_CATEGORIES)] | Id | None = None


class _When(_Body):
    hour: Hour | None = None
    weekday: Id | None = None
    time: Time | None = None


class Visit(_When):
    place: Id


class Query(_When):
    user: Id
    lat: float | None = Field(None, description="With lon, where the user is.")
    lon: float | None = None


class Recommend(_Scope):
    user: Id | None = None
    hour: Hour | None = Field(None, description="The local hour, or a time of day such as 19:30.")
    weekday: Id | None = None
    at: Time | None = Field(None, description="A date and time, or now, in place of hour.")
    here: Position | None = Field(None, description="The user's lat and lon.")
    recent: Annotated[list[Visit] | list[Id], Field(max_length=MAX_RECENT)] | None = Field(
        None, description="The user's latest check-ins, for this request alone."
    )
    history: Annotated[list[Visit] | list[Id], Field(max_length=MAX_PLACES)] | None = None
    queries: Annotated[list[Query], Field(min_length=1, max_length=MAX_PLACES)] | None = None
    include_visited: bool = False
    explain: bool = False


class Similar(_Scope):
    place: Id


class _Answer(BaseModel):
    version: str = Field(description="The checksum of the file of the model that answered.")
    warnings: list[str] = Field(
        [], description="What was ignored in the request, or is probably not what was meant."
    )


class Predictions(_Answer):
    predictions: list[float]


class RankedCandidate(BaseModel):
    rank: int
    candidate: int
    prediction: float


class RankedCandidates(_Answer):
    candidates: list[RankedCandidate]


class Explanations(_Answer):
    rows: list[dict[str, Any]]


class Place(BaseModel):
    model_config = ConfigDict(extra="allow")

    place: str
    score: float | None = None


class Places(_Answer):
    places: list[Place]


class Items(_Answer):
    items: list[dict[str, Any]]


class Refusal(BaseModel):
    detail: str
