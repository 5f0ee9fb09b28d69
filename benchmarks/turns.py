"""Run contenders in turn, so that a slow spell of the machine falls on all of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from benchmarks.processes import Failed, say
from benchmarks.results import Measured

Figures = Mapping[str, Sequence[float]]


@dataclass(eq=False)
class Trial:
    """One contender's job. A run gives samples for each figure that it measures.

    `loss` and `peak_bytes` are shown beside every figure. A figure that comes from a separate
    process has its own `FIGURE_peak_bytes`.
    """

    contender: str
    job: str
    run: Callable[[], Figures]
    rounds: int
    warm_up: Callable[[], object] | None = None  # It runs once, untimed, to compile kernels.
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    problem: str | None = None

    def measured(self, figure: str) -> Measured:
        if self.problem:
            return Measured(self.contender, problem=self.problem)
        losses = self.samples["loss"]
        peaks = self.samples[f"{figure}_peak_bytes"] or self.samples["peak_bytes"]
        return Measured(
            self.contender,
            self.samples[figure],
            loss=median(losses) if losses else None,
            peak_bytes=median(peaks) if peaks else None,
        )

    def take_turn(self, turn: int) -> None:
        say(f"Round {turn + 1} of {self.rounds}: {self.contender}, {self.job}")
        try:
            if self.warm_up and turn == 0:
                self.warm_up()
            for figure, samples in self.run().items():
                self.samples[figure] += samples
        except Failed as error:
            self.problem = error.summary()
            say(f"  {self.problem}")


def take_turns(trials: Iterable[Trial]) -> None:
    """Run each distinct trial once a round, until it has had its rounds or has failed."""
    distinct = list(dict.fromkeys(trials))
    most_rounds = max((trial.rounds for trial in distinct), default=0)
    for turn in range(most_rounds):
        for trial in distinct:
            if turn < trial.rounds and not trial.problem:
                trial.take_turn(turn)
