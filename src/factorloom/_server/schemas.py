"""The bodies of requests and replies, and their limits."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

MAX_BODY_BYTES = 4 * 2**20
MAX_ROWS = 10_000
MAX_EXPLAINED_ROWS = 100


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Predict(Body):
    rows: list[dict[str, Any]] = Field(max_length=MAX_ROWS, description="Raw rows by column name.")


class Explain(Body):
    rows: list[dict[str, Any]] = Field(max_length=MAX_EXPLAINED_ROWS)
    top: int = Field(20, ge=0, le=1000, description="Terms for each row; 0 for all.")
    by_field: bool = False


class Rank(Body):
    context: dict[str, Any] = Field(description="The columns that all the candidates share.")
    candidates: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_ROWS)
    k: int = Field(10, ge=1, le=MAX_ROWS)
    positive: str | int | float | None = Field(
        None, description="Of many classes, the one to rank by."
    )


class Answer(BaseModel):
    version: str = Field(description="The checksum of the file of the model that answered.")
    warnings: list[str] = Field(
        [], description="What was ignored in the request, or is probably not what was meant."
    )


class Predictions(Answer):
    predictions: list[float] | list[str]
    probabilities: list[list[float]] | None = Field(
        None,
        description="For three or more classes: each row's, in the order of the model's classes.",
    )


class RankedCandidate(BaseModel):
    rank: int
    candidate: int
    prediction: float


class RankedCandidates(Answer):
    candidates: list[RankedCandidate]


class Explanations(Answer):
    rows: list[dict[str, Any]]


class Refusal(BaseModel):
    detail: str
