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

    `loss` and `peak_bytes` are shown beside every figure. One from another process has its own `FIGURE_peak_bytes`.
    """

    contender: str
    job: str
    run: Callable[[], Figures]
    rounds: int
    warm_up: Callable[[], object] | None = (
        None  # Run once, untimed, to fill caches of compiled code.
    )
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    problem: str | None = None

    def measured(self, figure: str) -> Measured:
        if self.problem:
            return Measured(self.contender, problem=self.problem)
        beside = (
            self.samples["loss"],
            self.samples[f"{figure}_peak_bytes"] or self.samples["peak_bytes"],
        )
        loss, peak_bytes = (median(samples) if samples else None for samples in beside)
        return Measured(self.contender, self.samples[figure], loss, peak_bytes)


def take_turns(trials: Iterable[Trial]) -> None:
    """Run each trial once a round, however often it is listed, until it has had its rounds or has failed."""
    distinct = list(dict.fromkeys(trials))
    for turn in range(max((trial.rounds for trial in distinct), default=0)):
        for trial in distinct:
            if turn < trial.rounds and not trial.problem:
                say(f"Round {turn + 1} of {trial.rounds}: {trial.contender}, {trial.job}")
                try:
                    if trial.warm_up and not turn:
                        trial.warm_up()
                    for name, samples in trial.run().items():
                        trial.samples[name] += samples
                except Failed as error:
                    trial.problem = error.summary()
                    say(f"  {trial.problem}")
