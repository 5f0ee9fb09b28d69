"""How place models are tested: on what data, with which hold-outs, and with what budget for their settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from factorloom._evaluation import TRIALS
from factorloom._evaluation.place_splits import SealedHoldOut, hold_outs
from factorloom._evaluation.place_trials import Bench
from factorloom._poi.data.checkins import Visits
from factorloom._poi.data.preparation import Filters, prepare
from factorloom._poi.data.splits import split_kind
from factorloom._poi.models.base import FitContext

_HOURS = 24


@dataclass(frozen=True, eq=False)
class Protocol:
    visits: Visits
    preparation: list[dict[str, Any]]  # The counts after each filter.
    held_outs: Sequence[SealedHoldOut]  # Oldest first.
    run: FitContext
    trials: int = TRIALS
    test_file: dict[str, int] = field(default_factory=dict)  # Its rows of each sort, if one was given.

    @classmethod
    def of(cls, visits: Visits, *, trials: int = TRIALS, seed: int = 0, threads: int | None = None) -> Self:
        """The usual one: the paper's filters, then one split of the default kind."""
        visits, steps = prepare(visits, Filters())
        run = FitContext(split_kind(visits, None), seed, threads)
        return cls(visits, steps, hold_outs(visits, run.split, seed=seed), run, trials)

    @cached_property
    def benches(self) -> list[Bench]:
        return [Bench(held_out, self.run, self.trials) for held_out in self.held_outs]

    def figures(self) -> dict[str, Any]:
        return {
            "split": self.run.split,
            "seed": self.run.seed,
            "trials": self.trials,
            "timezone": self.visits.timezone,
            "preparation": self.preparation,
            "checkins_by_hour": np.bincount(self.visits.hour, minlength=_HOURS).tolist(),
            **({"test_file": self.test_file} if self.test_file else {}),
            "cuts": [self._cut(held_out) for held_out in self.held_outs],
        }

    def _cut(self, held_out: SealedHoldOut) -> dict[str, Any]:
        times = held_out.train.time if self.run.split == "future" else None
        return ({} if times is None else {"trained_until": str(np.datetime64(int(times.max()), "s"))}) | {
            "training_checkins": len(held_out.train),
            "test_users": len(np.unique(held_out.queries.user)),
            "queries": len(held_out),
        }
