"""The settings that a fit chooses for itself. They depend on the size and shape of the data alone."""

import dataclasses
from collections.abc import Callable
from typing import Protocol, TypeVar

from factorloom._click.corpus import Corpus
from factorloom._click.options import Settings

DEVIATION = 0.05  # of the starting factors
PRIOR = 0.0
PATIENCE = 2

_CHEAP_EPOCH = 1e9  # in multiply-adds


class _Scored(Protocol):
    @property
    def loss(self) -> float: ...
    @property
    def settings(self) -> Settings: ...


Scored = TypeVar("Scored", bound=_Scored)


def cross_scale(mean_square_norm: float) -> float:
    """Pairs grow with the square of the number of fields; this keeps their sum in step with the linear term."""
    return float(f"{2 / max(2, mean_square_norm - 1):.3g}")


def first_choice(asked: Settings, corpus: Corpus) -> Settings:
    fields = corpus.survey.count_fields()
    chosen = {
        "n_factors": (32 if fields <= 12 else 4) if asked.model == "ffm" else 16,
        "min_count": 1,
        "learning_rate": 0.07,
        "l2": 0.003 if corpus.target.is_classification else 0.03,
        "epochs": 100 if asked.early_stop and corpus.can_validate(True) else 30 if corpus.size < 200 else 5,
    }
    settings = dataclasses.replace(
        asked, **{name: value for name, value in chosen.items() if getattr(asked, name) is None}
    )
    return dataclasses.replace(settings, n_factors=0) if asked.model in ("linear", "poly2") else settings


def is_cheap(settings: Settings, corpus: Corpus) -> bool:
    return True


def tries(asked: Settings, first: Settings, corpus: Corpus) -> int:
    return 0


def search(asked: Settings, first: Settings, tries: int, run: Callable[[Settings], Scored]) -> Scored:
    return run(first)
