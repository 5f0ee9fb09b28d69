"""How place models are tested: on what data, with which hold-outs, and with what budget for their settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from factorloom._poi.data.preparation import announce
from factorloom._poi.data.splits import split_kind
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._runtime.parameters import check_number
from factorloom._runtime.run import Run
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._places.folds import Fold
from factorloom.evaluation._places.holdouts import OuterHoldOut, filtered, hold_outs, read_hold_out

_HOURS = 24


@dataclass(frozen=True, eq=False)
class Experiment:
    visits: Visits
    preparation: list[dict[str, Any]]  # The counts after each filter.
    held_outs: Sequence[OuterHoldOut]  # Oldest first.
    run: FitContext
    trials: int
    test_file: dict[str, int] = field(
        default_factory=dict
    )  # Its rows of each sort, if one was given.

    @classmethod
    def of(
        cls,
        checkins: Any,
        filters: Mapping[str, Any],
        split: str | None,
        cuts: int,
        test: Any,
        test_options: Mapping[str, Any] | None,
        trials: int,
        run: Run,
    ) -> Self:
        """The check-ins with their hold-outs: cut from them, or read from test rows."""
        check_number("cuts", cuts, 1, 100)
        check_number("trials", trials, 0, 2**31)
        if test is not None and cuts > 1:
            raise InputError("`cuts` makes its own test rows; drop it or `test`")
        visits, steps = filtered(checkins, filters, by_default=test is None)
        announce(steps)
        context = FitContext(split_kind(visits, split), run.random_state, run.threads)
        if test is None:
            return cls(
                visits, steps, hold_outs(visits, context.split, cuts, context.seed), context, trials
            )
        reading = dict(test_options or {})
        held_out, rows = read_hold_out(
            visits, test, reading.pop("columns", None), ReadOptions(**reading)
        )
        return cls(visits, steps, [held_out], context, trials, rows)

    @cached_property
    def folds(self) -> list[Fold]:
        return [Fold(held_out, self.run, self.trials) for held_out in self.held_outs]

    def figures(self) -> dict[str, Any]:
        return {
            **data_figures(self.visits, self.preparation, self.run, self.trials),
            **({"test_file": self.test_file} if self.test_file else {}),
            "cuts": [self._cut(held_out) for held_out in self.held_outs],
        }

    def _cut(self, held_out: OuterHoldOut) -> dict[str, Any]:
        times = held_out.train.time if self.run.split == "future" else None
        return (
            {} if times is None else {"trained_until": str(np.datetime64(int(times.max()), "s"))}
        ) | {
            "training_checkins": len(held_out.train),
            "test_users": len(np.unique(held_out.queries.user)),
            "queries": len(held_out),
        }


def data_figures(
    visits: Visits, preparation: list[dict[str, Any]], run: FitContext, trials: int
) -> dict[str, Any]:
    return {
        "split": run.split,
        "seed": run.seed,
        "trials": trials,
        "timezone": visits.timezone,
        "preparation": preparation,
        "checkins_by_hour": np.bincount(visits.hour, minlength=_HOURS).tolist(),
    }
