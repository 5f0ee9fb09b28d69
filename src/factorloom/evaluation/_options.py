"""The options of a test, which mean the same for items and for places."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from factorloom._loading import open_model
from factorloom._runtime.inputs import InputFile, names_files
from factorloom._runtime.parameters import check_number
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom._tables import ReadOptions
from factorloom.errors import InputError
from factorloom.evaluation._defaults import SAMPLE, TRIALS


@dataclass(frozen=True)
class TestSet:
    """A table or file of held-out rows, and how to read it."""

    source: Any
    columns: Mapping[str, str] = field(default_factory=dict)
    reading: ReadOptions = field(default_factory=ReadOptions)

    @classmethod
    def from_arguments(cls, test: Any, test_options: Mapping[str, Any] | None) -> Self | None:
        """The test set that the arguments of `compare` give, if any."""
        if test is None:
            return None
        reading = dict(test_options or {})
        columns = reading.pop("columns", None) or {}
        return cls(test, columns, ReadOptions(**reading))

    @property
    def name(self) -> str:
        is_file = names_files(self.source)
        return str(InputFile.of(self.source)) if is_file else "the test rows"


@dataclass(frozen=True)
class ReplayOptions:
    """How held-out events are replayed in a test of what comes next.

    Attributes:
        sample: The most queries to score, or 0 for all.
        timed: Whether a place model is told the time of each query.
        seed: The seed of the sample and of the intervals.
    """

    sample: int = SAMPLE
    timed: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("sample", self.sample, 0, 2**63)

    @classmethod
    def from_arguments(cls, sample: int | None, untimed: bool, seed: int) -> Self:
        return cls(SAMPLE if sample is None else sample, timed=not untimed, seed=seed)


@dataclass(frozen=True)
class ExperimentOptions:
    """How the models of a comparison or a study are tested. `compare` describes each option."""

    run: Run
    split: str | None = None
    cuts: int = 1
    test: TestSet | None = None
    trials: int = TRIALS
    replay: ReplayOptions = field(default_factory=ReplayOptions)

    def __post_init__(self) -> None:
        check_number("cuts", self.cuts, 1, 100)
        check_number("trials", self.trials, 0, 2**31)
        if self.test is not None and self.cuts > 1:
            raise InputError(Message("`cuts` makes its own test rows; drop it or `test`"))


def split_off_reading(options: Mapping[str, Any]) -> tuple[ReadOptions, dict[str, Any]]:
    """Separate the options that say how a file is read from the rest. Any that is None is unset."""
    reading_names = {option.name for option in fields(ReadOptions)}
    given = {name: value for name, value in options.items() if value is not None}
    reading = {name: value for name, value in given.items() if name in reading_names}
    others = {name: value for name, value in given.items() if name not in reading_names}
    return ReadOptions(**reading), others


def fitted_model(model: Any) -> Any:
    """Return the model that an argument gives, itself or by its path."""
    if isinstance(model, str | os.PathLike):
        return open_model(model)
    if not hasattr(model, "describe"):
        raise InputError(
            f"evaluate takes a fitted Factorloom model or its path, not a {type(model).__name__}"
        )
    return model
