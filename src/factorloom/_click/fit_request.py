"""What the command or an estimator passes to `fit_model` or to `resume_model`."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from factorloom._fm.data.sources import Source
from factorloom._fm.model import SaveCheckpoint
from factorloom._fm.params import ClickColumns, TrainingSettings
from factorloom._runtime.run import Run
from factorloom._runtime.threads import Workers, single_threaded_blas


@dataclass(frozen=True)
class FitRequest:
    source: Source
    columns: ClickColumns
    settings: TrainingSettings  # as the user gave them
    run: Run
    valid: Source | None = None
    checkpoint: SaveCheckpoint | None = None  # It is called with the model after each improvement.
    force: bool = False  # Resume even with a batch that the guard would refuse.

    @property
    def seed(self) -> int:
        return self.run.random_state

    @contextlib.contextmanager
    def workers(self) -> Iterator[Workers]:
        """Start the threads. BLAS gets only one if results must not depend on their number."""
        blas = single_threaded_blas if self.settings.deterministic else contextlib.nullcontext
        with self.run.workers() as workers, blas():
            yield workers
