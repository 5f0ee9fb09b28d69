"""TenMF's settings."""

from dataclasses import dataclass, field

from factorloom._poi.models.base import ModelParams


@dataclass(frozen=True)
class TenMFParams(ModelParams):
    """The settings of every form of TenMF. A form that lacks a graph fixes its weight at 0."""

    n_factors: int = 128
    epochs: int = 10
    alpha: float | None = 150.0  # Sets the confidence of a visited cell. The paper has none.
    l2: float = 0.25
    temporal: float = 3.0
    choose: bool = True  # Whether to tune the main settings on an inner hold-out.
    social: float = 0.6
    friend_share: float = 0.5
    spatial: float = 3.0
    neighbours: int = 10
    radius_km: float = 0.0
    slots: list[int] = field(default_factory=lambda: [24])  # One number for each member.
    context: str = "none"
    solver: str = "als"
    decay: float = 0.9
    prior: float = 0.0  # The weight of the popularity prior.
