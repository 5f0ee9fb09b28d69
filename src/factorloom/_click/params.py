"""What a user can ask of a fit. None always means: choose for me."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from factorloom._click.models.passes import CROSSES
from factorloom._click.models.weights import MAX_FACTORS, MAX_ORDER
from factorloom.errors import InputError


@dataclass(frozen=True)
class Roles:
    """What the columns are for, and how large a vocabulary may grow. Columns not named get a role from their values."""

    label: str | None = None
    task: str = "classification"
    positive: Any = None  # a class, or its text
    classes: Sequence[Any] = ()  # negative and positive, when they are known before the labels are read
    weight: str | None = None
    impressions: str | None = None
    group: str | None = None
    holdout: str = "random"  # or "last", or a column of times
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    dates: Sequence[str] = ()
    multi: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    hash_buckets: int | None = None
    max_features: int | None = None

    def __post_init__(self) -> None:
        _check_choice("`task`", self.task, ("classification", "regression"))
        _check_number("`hash_buckets`", self.hash_buckets, 1, 2**30, whole=True)
        _check_number("`max_features`", self.max_features, 1, 2**31, whole=True)
        if self.task == "regression" and (self.impressions or self.group or self.positive is not None):
            raise InputError("`impressions`, `group` and `positive` are for classification, not `task='regression'`")
        if not all(isinstance(separator, str) and separator for separator in self.multi.values()):
            raise InputError("each multi-valued column needs a separator, as in `multi={'genres': '|'}`")


@dataclass(frozen=True)
class Settings:
    """The model, and how it is trained."""

    model: str | None = None
    solver: str = "adagrad"
    n_factors: int | None = None
    order: int = 3  # of hofm
    min_count: int | None = None
    learning_rate: float | None = None
    l2: float | None = None
    prior: float | None = None  # the penalty that holds rare features back
    strength: float | None = None  # of the cross term, beside the usual
    epochs: int | None = None
    early_stop: bool = True
    negative_rate: float = 1.0
    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        _check_choice("`model`", self.model, tuple(CROSSES))
        _check_choice("`solver`", self.solver, ("adagrad", "gibbs"))
        _check_number("`n_factors`", self.n_factors, 0, MAX_FACTORS, whole=True)
        _check_number("`order`", self.order, 2, MAX_ORDER, whole=True)
        _check_number("`min_count`", self.min_count, 1, 2**31, whole=True)
        _check_number("`epochs`", self.epochs, 1, 10**6, whole=True)
        _check_number("`learning_rate`", self.learning_rate, 1e-9, 1e9)
        _check_number("`l2`", self.l2, 0, 1e9)
        _check_number("`negative_rate`", self.negative_rate, 1e-6, 1)


def _check_choice(flag: str, value: Any, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{flag} takes one of {', '.join(choices)}, not {value!r}")


def _check_number(flag: str, value: Any, least: float, most: float, whole: bool = False) -> None:
    number: Any = value if isinstance(value, numbers.Integral if whole else numbers.Real) else math.nan
    if value is not None and not least <= number <= most:
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{flag} takes {kind} from {least:g} to {most:,.0f}, not {value!r}")
