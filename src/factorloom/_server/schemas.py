"""The bodies of requests and replies, and their limits."""

from typing import Any, Literal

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
    candidates: list[dict[str, Any]] | None = Field(None, min_length=1, max_length=MAX_ROWS)
    table: str | None = Field(
        None,
        description="The candidates as the text of a file. Its columns replace the context's.",
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark in the table.")
    k: int = Field(10, ge=1, le=MAX_ROWS)
    positive: str | int | float | None = Field(
        None, description="Of many classes, the one to rank by."
    )
    value: str | None = Field(
        None, description="A column of the candidates. They are ranked by the prediction times it."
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
    expected_value: float | None = None
    cells: dict[str, Any] | None = Field(None, description="Its row of the table.")


class RankedCandidates(Answer):
    candidates: list[RankedCandidate]
    total: int | None = Field(None, description="The number of rows in the table.")
    notices: list[str] = Field([], description="How the table was read.")


class TypedRow(Body):
    row: dict[str, Any] = Field(description="One raw row, as a person typed it.")


class ReadRow(Answer):
    row: dict[str, Any] = Field(description="The same row, as the predict route takes it.")


class Explanations(Answer):
    rows: list[dict[str, Any]]


class Refusal(BaseModel):
    detail: str
