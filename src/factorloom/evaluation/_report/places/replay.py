"""Charts of place models on a replay."""

from factorloom.evaluation._places.replay import LISTS, MEASURES, MRR
from factorloom.evaluation._places.summaries import Figures, replay_rows
from factorloom.evaluation._report.page import DataTable, Section
from factorloom.evaluation._report.places.comparison import accuracy, gains

_ABOUT = {
    "any": "How often each model lists the place of the user's next check-in, returns included.",
    "new": "The same for first visits alone, with the user's own places left out of the list.",
}


def sections(figures: Figures) -> list[Section]:
    found = []
    for name, title in LISTS.items():
        if rows := replay_rows(figures, name):
            models = {row["model"]: figures["models"][row["model"]][name] for row in rows}
            labels = {
                measure: measure.upper() if measure == MRR else measure.capitalize()
                for measure in MEASURES[::-1]
            }
            paired = gains(models, figures["against"], labels[MRR])
            blocks = [accuracy(models, labels, wide=not paired), *paired]
            found.append(
                Section(title.capitalize(), [*blocks, DataTable("All models", rows)], _ABOUT[name])
            )
    return found


def method(figures: Figures) -> str:
    cut, told = (
        figures["cuts"][0],
        "is told when it happens" if figures["timed"] else "is not told when it happens",
    )
    return (
        f"The {cut['later_checkins']:,} check-ins are replayed in order of time, and {cut['queries']:,} are scored. "
        f"Before each of those, a model takes in all earlier ones with no refit, {told}, and lists ten places. "
        "Acc@k is the share of right places among the first k, and MRR@10 the mean of 1 / rank, with 0 for a miss. "
    )
