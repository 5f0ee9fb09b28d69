"""The last section of a comparison's report, which says how the models were tested."""

from factorloom.evaluation._report.page import DataTable, Section, with_headings
from factorloom.evaluation._scores import Figures
from factorloom.evaluation._summaries import remarks

INTERVALS = "Intervals hold 95% of the averages when the users are resampled."


def method_section(figures: Figures, text: str, settings: list[Figures]) -> Section:
    """`text` says what was held out and asked, and `settings` has the rows of that table."""
    tables = [
        DataTable("Hold-outs", [with_headings(cut) for cut in figures["cuts"]]),
        DataTable("Settings", settings, folded=True),
        DataTable("Remarks", remarks(figures)),
    ]
    if figures["trials"] > 1:
        tuning = (
            f"Each model chose its settings in at most {figures['trials']} fits on a hold-out "
            "within the training data, or by a search that is part of its own fit."
        )
    else:
        tuning = "Each model ran with its defaults."
    text = f"{text} {INTERVALS} {tuning} The seed was {figures['seed']}."
    return Section("Method", [table for table in tables if table.records], text)
