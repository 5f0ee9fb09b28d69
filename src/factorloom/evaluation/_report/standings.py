"""Charts of recommenders side by side on one question, for items and places alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom.evaluation._defaults import PAPER_MODEL
from factorloom.evaluation._questions import Question
from factorloom.evaluation._report.page import (
    Block,
    Chart,
    DataTable,
    Estimate,
    Plot,
    Section,
    estimate_of,
)
from factorloom.evaluation._report.style import INK, axis, error_bars, line_styles
from factorloom.evaluation._scores import CUTOFFS, metric_label
from factorloom.evaluation._summaries import (
    Standings,
    count_queries,
    reference_model,
    standings_rows,
)

MODEL_AXIS = {
    "type": "category",
    "autorange": "reversed",
    "dtick": 1,
    "showgrid": False,
    "ticklabelstandoff": 4,
}

# A line chart shows this many of the best models, and the TenMF paper's.
_LINES_SHOWN = 5

_NO_GAIN = {"relative": 0.0, "relative_interval": (0.0, 0.0)}


@dataclass(frozen=True)
class StandingsCharts:
    """Draws the standings on one question. `legend` says in words what the colours mean."""

    question: Question
    standings: Standings
    colour_of: Callable[[str], str]
    legend: str

    @property
    def height(self) -> int:
        return max(200, 70 + 21 * len(self.standings))

    def section(self) -> Section:
        """The usual section for a question: accuracy, gains and the table."""
        blocks = [*self.accuracy_and_gains(), self.table()]
        text = f"{self.question.description} Queries: {count_queries(self.standings):,}."
        return Section(self.question.title.capitalize(), blocks, text)

    def table(self) -> DataTable:
        rows = standings_rows(self.question, self.standings)
        for row, part in zip(rows, self.standings.values(), strict=True):
            del row["95% interval"]
            row |= {metric: estimate_of(part, metric) for metric in self.question.metrics}
        return DataTable("All models", rows, f"In brackets are {self._intervals}.")

    @property
    def whiskers(self) -> str:
        return f"Whiskers are {self._intervals}."

    @property
    def _intervals(self) -> str:
        return f"95% intervals over users, from {count_queries(self.standings):,} queries"

    def accuracy_and_gains(self) -> list[Block]:
        """Bars for each metric, beside the paired gains if there are any."""
        metrics = dict.fromkeys([self.question.main_metric, *self.question.metrics])
        plots = {metric_label(name): self._bars(name, metric_label(name)) for name in metrics}
        if all("fit_seconds" in part for part in self.standings.values()):
            plots["Fit time"] = self._bars("fit_seconds", "seconds for one fit")
        gains = self._gains()
        note = f"{self.legend} {self.whiskers}"
        return [Chart("Accuracy", plots, note, self.height, wide=not gains), *gains]

    def by_length(self, metric: str, x_title: str) -> Plot:
        """A metric, such as recall, at each length of list."""
        values = {}
        for label, part in self.standings.items():
            values[label] = [estimate_of(part, f"{metric}@{k}") for k in CUTOFFS]
        return self.lines(CUTOFFS, values, axis(x_title, tickvals=CUTOFFS), metric_label(metric))

    def lines(
        self,
        x: Sequence[Any],
        values: Mapping[str, Sequence[Estimate]],
        x_axis: Mapping[str, Any],
        y_title: str,
    ) -> Plot:
        """A line for each of the leading models, from its values by label."""
        shown = [
            label
            for rank, label in enumerate(self.standings)
            if rank < _LINES_SHOWN or label == PAPER_MODEL
        ]
        styles = line_styles([self.colour_of(label) for label in shown])
        traces = []
        for label, style in zip(shown, styles, strict=True):
            y, *bounds = np.array(values[label], float).T
            whiskers = error_bars(y, np.column_stack(bounds), self.colour_of(label))
            traces.append({"name": label, "x": x, "y": y, "error_y": whiskers, **style})
        layout = {
            "xaxis": x_axis,
            "yaxis": axis(y_title, rangemode="tozero", hoverformat=".4f"),
            "hovermode": "x unified",
            "showlegend": True,
        }
        return Plot(traces, layout)

    def _bars(self, metric: str, title: str) -> Plot:
        parts = list(self.standings.values())
        values = [part[metric] for part in parts]
        bars = {
            "type": "bar",
            "orientation": "h",
            "x": values,
            "y": list(self.standings),
            "marker": {"color": [self.colour_of(label) for label in self.standings]},
            "hovertemplate": "%{y}: %{x:.4f}<extra></extra>",
        }
        if metric in parts[0]["intervals"]:
            bars["error_x"] = error_bars(values, [part["intervals"][metric] for part in parts])
        return Plot([bars], {"xaxis": axis(title, rangemode="tozero"), "yaxis": MODEL_AXIS})

    def _gains(self) -> list[Chart]:
        against = reference_model(self.standings)
        gains = {label: part["gain"] for label, part in self.standings.items() if "gain" in part}
        if against is None or any(gain["relative"] is None for gain in gains.values()):
            return []
        labels = [label for label in self.standings if label in gains or label == against]
        values = [gains.get(label, _NO_GAIN)["relative"] for label in labels]
        intervals = [gains.get(label, _NO_GAIN)["relative_interval"] for label in labels]
        dots = {
            "mode": "markers",
            "x": values,
            "y": labels,
            "marker": {"color": [self.colour_of(label) for label in labels], "size": 9},
            "error_x": error_bars(values, intervals),
            "hovertemplate": "%{y}: %{x:+.1%}<extra></extra>",
        }
        title = f"gain in {metric_label(self.question.main_metric)}"
        layout = {
            "xaxis": axis(title, tickformat="+.0%", zeroline=True, zerolinecolor=INK),
            "yaxis": MODEL_AXIS | {"showgrid": True},
        }
        note = "Paired by query. Where the 95% interval crosses zero, the difference may be chance."
        return [Chart(f"Gain over {against}", Plot([dots], layout), note, self.height + 34)]
