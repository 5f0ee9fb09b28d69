"""The verdict on a batch, and the history of the batches that were learned."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from factorloom._click.online.guard.columns import column_faults
from factorloom._click.online.guard.evidence import Evidence
from factorloom._click.online.guard.faults import Fault, repeat_faults, volume_faults
from factorloom._click.online.guard.habits import follows_the_clock
from factorloom._click.online.guard.labels import label_faults
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.profile import EMPTY, Profile
from factorloom._fm.model import FittedModel
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom.errors import DriftError

_WINDOW_ROWS = 2000  # Small batches are judged together, until they add up to this many rows.
_MIN_EARLIER_ROWS = 1000
_MIN_HISTORY_ROWS = 50_000
_WINDOWS_IN_HISTORY = 10
_RECENT_BATCHES = 7
_MAX_FAULTS_SHOWN = 10


class Guard:
    """Compares each batch with the model that it would change, and with the earlier rows."""

    def __init__(self, model: FittedModel) -> None:
        self.habits = model.training.habits
        self._history = model.profile
        self._window = self._history.within(0)
        self._reported: set[str] = set()  # Each fault is reported once in a window.
        validation = model.training.validation
        if validation and self.habits.usual_loss is None:
            self.habits = dataclasses.replace(self.habits, usual_loss=validation.value)
        self._counted: tuple[FittedModel, np.ndarray] | None = None

    @property
    def history(self) -> Profile:
        """All the rows so far. The older ones are scaled down, so that the history can adapt."""
        max_rows = max(_MIN_HISTORY_ROWS, _WINDOWS_IN_HISTORY * self._window.rows)
        return self._history.within(max_rows) + self._window

    def judge(
        self, evidence: Evidence, model: FittedModel, name: str, *, refuses: bool, n_files: int = 0
    ) -> None:
        """Refuse a batch that has a fault, or else warn of it. One that passes joins the history.

        Only a batch of `n_files` files, one or more, has a volume that can be compared.
        """
        found = {fault.key: fault for fault in self._faults(evidence, model, n_files)}
        known = {*self.habits.lasting_faults, *(() if refuses else self._reported)}
        new = [fault for key, fault in found.items() if key not in known]
        if new:
            problem = _problem(name, new)
            if refuses:
                raise refusal(problem)
            warn(problem)
        self._remember(evidence, model.target, found, n_files)

    def new_faults(self, evidence: Evidence, model: FittedModel) -> list[Fault]:
        """Return the faults of one file among several. Nothing joins the history."""
        faults = self._faults(evidence, model, n_files=0)
        return [fault for fault in faults if fault.key not in self.habits.lasting_faults]

    def _faults(self, evidence: Evidence, model: FittedModel, n_files: int) -> Iterator[Fault]:
        if self._history.rows < _MIN_EARLIER_ROWS:
            return
        yield from self._changed_shares(evidence.profile, model)
        yield from label_faults(evidence, self._history, model.target, self.habits)
        yield from repeat_faults(evidence, self.habits)
        if n_files:
            yield from volume_faults(evidence.rows / n_files, self.habits)
        if evidence.columns:
            counts = self._counts_of(evidence.columns.model)
            yield from column_faults(evidence.columns, counts, self.habits)

    def _counts_of(self, model: FittedModel) -> np.ndarray:
        """They are kept, so that the cost of a batch does not depend on the model's size."""
        if self._counted is None or self._counted[0] is not model:
            self._counted = model, model.members[0].counts
        return self._counted[1]

    def _changed_shares(self, batch: Profile, model: FittedModel) -> Iterator[Fault]:
        """Find large changes in the mean label and in the shares of empty cells."""
        target = model.target
        columns = [field.column for field in getattr(model.encoder, "fields", ())]
        for profile in [self._window + batch, batch] if self._window.rows else [batch]:
            for drift in self._history.drifts(profile, target, columns, [EMPTY]):
                if drift.column == target.label:
                    yield Fault("mean", str(drift))
                elif not follows_the_clock(drift.column, self.habits) or drift.now > 0.99:
                    yield Fault("empty", str(drift), drift.column)

    def _remember(
        self, evidence: Evidence, target: Target, found: dict[str, Fault], n_files: int
    ) -> None:
        self._window += evidence.profile
        self._reported.update(found)
        if self._window.rows >= _WINDOW_ROWS:
            self._history = self.history
            self._window = self._window.within(0)
            self._reported.clear()
        if not n_files:
            return
        if not found:
            self.habits = dataclasses.replace(
                self.habits,
                usual_loss=target.shown_loss(evidence.mean_loss),
                constant_loss=evidence.constant_loss(target),
                usual_calibration=evidence.label_sums.calibration,
            )
        volumes = [*self.habits.recent_volumes, evidence.rows // n_files]
        self.habits = dataclasses.replace(
            self.habits,
            recent_volumes=volumes[-_RECENT_BATCHES:],
            lasting_faults=[key for key, fault in found.items() if fault.column],
        )


def refuse_odd_files(faults_of_file: Mapping[str, list[Fault]]) -> None:
    """If most files share a fault, they were split by a column's values, or all are bad.

    Either way, only all of them together can be judged.
    """
    n_files_with = Counter(
        key for faults in faults_of_file.values() for key in {fault.key for fault in faults}
    )
    if 2 * max(n_files_with.values(), default=0) > len(faults_of_file):
        return
    for name, faults in faults_of_file.items():
        if faults:
            raise refusal(_problem(name, faults))


def _problem(name: str, faults: Sequence[Fault]) -> str:
    return f"{name}: {'; '.join(fault.text for fault in faults[:_MAX_FAULTS_SHOWN])}"


def refusal(problem: str) -> DriftError:
    return DriftError(
        Message(
            "{problem}. Nothing was learned; if the change is real, resume with `force`",
            problem=problem,
        )
    )
