"""Speed and memory beside libffm, xLearn, LightGBM, pyttb and implicit."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks import click_runs, one_row, place_runs, previous_release, waits
from benchmarks.click_runs import EPOCHS, FACTORS, Job
from benchmarks.first_run import first_run
from benchmarks.limits import limits
from benchmarks.markdown import threads_text
from benchmarks.processes import Failed
from benchmarks.results import LOSS_TOLERANCE, Comparison, Options, Report
from benchmarks.turns import Figures, Trial, take_turns
from benchmarks.workloads import click_workload

OURS = "Factorloom"
PREVIOUS = previous_release.NAME
THREADS = 2
_FULL_ROWS = 1_000_000
_SMALL_ROWS = 100_000
_TINY_ROWS = 2_000
_DEFAULTS = "defaults"
_CLICK_PEERS = {"ffm": ("libffm", "xLearn"), "fm": ("xLearn",)}
_CLICK_RUNS = {
    OURS: click_runs.run_ours,
    PREVIOUS: lambda job: click_runs.run_ours(job, previous_release.environment()),
    "libffm": click_runs.run_libffm,
    "xLearn": click_runs.run_xlearn,
}


@dataclass(frozen=True)
class Row:
    """A comparison still to be measured. Rows share trials, which are made only when needed."""

    key: str
    title: str
    figure: str
    trials: Callable[[], list[Trial]]  # Ours first.
    loss_counts: bool = True
    charted: bool = True

    def compare(self, trials: list[Trial]) -> Comparison:
        ours, *peers = (trial.measured(self.figure) for trial in trials)
        unit = "bytes" if self.figure == "peak_bytes" else "s"
        return Comparison(self.key, self.title, unit, ours, peers, self.loss_counts, self.charted)


def run(options: Options) -> Report:
    rounds = options.rounds or (1 if options.quick else 3)
    size = _SMALL_ROWS if options.quick else _FULL_ROWS
    rows = [
        *_click_rows(size, rounds, options.wants("scoring")),
        *_few_rows(size // 10, rounds),
        *_place_rows(rounds),
        *_wait_rows(rounds),
    ]
    plan = [(row, row.trials()) for row in rows if options.wants(row.key)]
    take_turns(trial for _, trials in plan for trial in trials)
    report = Report([row.compare(trials) for row, trials in plan])
    if not plan:
        report.notes.append(f"Its rows are {', '.join(row.key for row in rows)} and first-run.")
    epochs = _our_epochs(report)
    if epochs:
        report.tables += limits(click_workload(size), epochs)
    if options.wants("first-run") and (options.only or not options.quick):
        try:
            report.tables.append(first_run())
        except Failed as error:
            report.notes.append(f"The first run {error.summary()}")
    report.notes += _notes({row.figure for row, _ in plan}, size)
    return report


def _click_rows(size: int, rounds: int, wants_scoring: bool) -> list[Row]:
    @functools.cache
    def trial(tool: str, model: str, form: str, threads: int, *flags: str) -> Trial:
        is_main_job = (model, form, threads) == ("ffm", "ffm", THREADS) and not flags
        scoring = wants_scoring and is_main_job and tool in (OURS, "xLearn")
        is_default = model == _DEFAULTS
        model = "ffm" if is_default else model
        job = Job(click_workload(size), model, form, threads, scoring, flags, is_default)
        # Large data has kernels of its own, which only the job itself would compile.
        warm_up = job if tool == OURS else replace(job, workload=click_workload(_TINY_ROWS))
        # A run on one thread is long, and has three epochs to time anyway.
        turns = rounds if threads > 1 else (rounds + 1) // 2
        work = _CLICK_RUNS[tool]
        return Trial(tool, str(job), partial(work, job), turns, partial(work, warm_up))

    def beside(model: str, threads: int, *peers: str) -> Callable[[], list[Trial]]:
        form = "svm" if model == "fm" else "ffm"
        return lambda: [trial(tool, model, form, threads) for tool in (OURS, *peers)]

    def both_forms() -> list[Trial]:
        return [trial(OURS, "ffm", form, THREADS) for form in ("csv", "ffm")]

    def deterministic_and_not() -> list[Trial]:
        job = (OURS, "ffm", "ffm", THREADS)
        return [trial(*job, "--deterministic"), trial(*job)]

    rows = []
    for model, peers in _CLICK_PEERS.items():
        for threads in (1, THREADS):
            title = f"{model.upper()} epoch, k = {FACTORS[model]} on {threads_text(threads)}"
            trials = beside(model, threads, *peers)
            rows.append(Row(f"{model}-epoch-{threads}", title, "epoch", trials))
            trials = beside(model, threads, PREVIOUS)
            rows.append(Row(f"previous-{model}-{threads}", title, "epoch", trials, charted=False))
    default_title = f"libffm text to saved model, all defaults on {THREADS} threads"
    whole = f"{EPOCHS} epochs on {THREADS} threads"
    return [
        Row("default-fit", default_title, "fit", beside(_DEFAULTS, THREADS, "libffm")),
        Row(
            "previous-default-fit",
            default_title,
            "fit",
            beside(_DEFAULTS, THREADS, PREVIOUS),
            charted=False,
        ),
        *rows,
        Row(
            "ffm-fit",
            f"libffm text to saved FFM, {whole}",
            "fit",
            beside("ffm", THREADS, "libffm", "xLearn"),
        ),
        Row(
            "ffm-memory", "Peak memory, in that run", "peak_bytes", beside("ffm", THREADS, "libffm")
        ),
        Row(
            "csv-fit",
            "Raw CSV to saved FFM, beside our own time from libffm text",
            "fit",
            both_forms,
            loss_counts=False,
            charted=False,
        ),
        Row(
            "deterministic",
            "That fit from libffm text with `--deterministic`, beside our own without",
            "fit",
            deterministic_and_not,
            charted=False,
        ),
        Row(
            "scoring",
            "Batch scoring, from saved FFM and text to a file",
            "scoring",
            beside("ffm", THREADS, "xLearn"),
        ),
    ]


def _few_rows(size: int, rounds: int) -> list[Row]:
    @functools.cache
    def trials() -> list[Trial]:
        runs = {OURS: one_row.run_ours, "LightGBM": one_row.run_lightgbm}
        # Each run has several passes, and most of its time goes on training.
        return [
            Trial(tool, "one row", partial(work, click_workload(size)), (rounds + 1) // 2)
            for tool, work in runs.items()
        ]

    return [
        Row("one-row", "One raw row, scored in process", "row", trials),
        Row("frame", f"A frame of {one_row.FRAME_ROWS} raw rows", "frame", trials),
    ]


def _place_rows(rounds: int) -> list[Row]:
    paper = [
        Trial(OURS, "tenmf-paper", partial(place_runs.run_ours, "tenmf-paper", THREADS), rounds),
        Trial("pyttb", "cp_als", partial(place_runs.run_pyttb, THREADS), rounds),
    ]
    weighted = [
        Trial(OURS, "tenmf", partial(place_runs.run_ours, "tenmf", THREADS), rounds),
        Trial("implicit", "ALS", partial(place_runs.run_implicit, THREADS), rounds),
    ]
    ranks = place_runs.RANKS
    return [
        Row(
            "paper-sweep",
            f"`tenmf-paper` sweep, rank {ranks['tenmf-paper']}",
            "sweep",
            lambda: paper,
        ),
        Row(
            "tenmf-sweep",
            f"`tenmf` sweep, rank {ranks['tenmf']}; for each stored cell and mode",
            "cell",
            lambda: weighted,
        ),
        Row(
            "top-10",
            f"Top 10 places for every user, rank {ranks['tenmf']}",
            "top",
            lambda: weighted,
        ),
    ]


def _wait_rows(rounds: int) -> list[Row]:
    def fit_with_previous() -> Figures:
        return waits.fit_places(previous_release.environment())

    predicting = [
        Trial(OURS, "predict", waits.predict_few_rows, rounds, waits.predict_few_rows),
        Trial("Importing NumPy, Polars and Numba", "imports", waits.import_dependencies, rounds),
    ]
    fitting = [
        Trial(OURS, "poi fit", waits.fit_places, rounds, waits.fit_places),
        Trial(PREVIOUS, "poi fit", fit_with_previous, rounds, fit_with_previous),
    ]
    predict_title = f"`click predict` of {waits.FEW_ROWS} rows"
    fit_title = "Default `poi fit` on gowalla_nyc"
    return [
        Row("predict", predict_title, "wait", lambda: predicting, charted=False),
        Row("previous-poi-fit", fit_title, "wait", lambda: fitting, charted=False),
    ]


def _our_epochs(report: Report) -> dict[tuple[str, int], float]:
    """Return our seconds for an epoch, by model and number of threads."""
    seconds = {}
    for comparison in report.comparisons:
        model, is_epoch, threads = comparison.key.partition("-epoch-")
        if is_epoch and comparison.ours.samples:
            seconds[model, int(threads)] = comparison.ours.median
    return seconds


def _notes(figures: set[str], size: int) -> list[str]:
    notes = []
    if figures & {"epoch", "fit", "peak_bytes", "scoring"}:
        workload = click_workload(size)
        notes.append(
            f"Simulated clicks: {workload.rows:,} rows, {workload.fields} fields, "
            f"{workload.features:,} features. The loss is on {workload.held_out_rows:,} other "
            f"rows; worse means by over {LOSS_TOLERANCE:.1%}. Times from file to file are of the "
            "whole process."
        )
    if figures & {"row", "frame"}:
        notes.append(
            "For one row and a frame, each tool is trained at its defaults on "
            f"{size // 10:,} simulated rows."
        )
    if figures & {"sweep", "cell", "top"}:
        notes.append(
            f"Check-ins are {place_runs.SOURCE}, on {THREADS} threads. No loss is shown: the peers "
            "have no graph terms, and implicit has no time mode."
        )
    return notes
