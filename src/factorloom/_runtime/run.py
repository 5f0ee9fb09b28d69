"""The parameters that every job has: its seed, its threads and its verbosity."""

from dataclasses import dataclass

from factorloom._runtime.parameters import LOCAL, PYTHON, ParameterTable, parameter
from factorloom._runtime.threads import Workers, thread_count

RUNNING = "Running"  # The title of their panel in the command's help.


@dataclass(frozen=True)
class Run(ParameterTable):
    """How a job is run, whatever it learns."""

    random_state: int = parameter(
        0, "The random seed.", "N", panel=RUNNING, flag="--seed", within=(0, 2**32 - 1)
    )
    threads: int | None = parameter(
        None,
        "Threads to use. With 1, a seed gives the same model every time.",
        "N",
        panel=RUNNING,
        unset="all cores",
        routes=LOCAL,
    )
    verbose: bool = parameter(
        False, "Show notices and progress on standard error.", routes=[PYTHON]
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        thread_count(self.threads)  # This refuses an invalid number.

    def workers(self) -> Workers:
        return Workers(self.threads)
