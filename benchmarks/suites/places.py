"""Recall@10 of the main place models, on the test files of five real splits."""

from benchmarks.processes import factorloom, say, scratch
from benchmarks.real_places import ABSENT, CREDIT, PlaceSplit, chosen_splits
from benchmarks.results import Options, Report, Table

BASELINES = ("ease", "popular")
MODELS = ("ranker", "tenmf", *BASELINES)


def run(options: Options) -> Report:
    rows = [
        {"Split": str(split)} | {model: _recall(split, model) for model in MODELS}
        for split in chosen_splits(options)
    ]
    return Report(
        tables=[Table("Recall@10 on the test file", rows)], notes=[CREDIT if rows else ABSENT]
    )


def _recall(split: PlaceSplit, model: str) -> float:
    say(f"{split}: {model}")
    tuning = ["--tune"] * (model in BASELINES)  # The others choose for themselves.
    with scratch() as folder:
        factorloom(
            "poi",
            "fit",
            *split.arguments,
            "--model",
            model,
            *tuning,
            "--min-visitors",
            1,
            "-o",
            folder / "model",
        )
        return factorloom("poi", "evaluate", folder / "model", split.path("test"), "--json").json()[
            "recall@10"
        ]
