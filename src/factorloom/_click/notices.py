"""What the user is told about the rows that a fit has read."""

import dataclasses

from factorloom._fm.data.target import Target
from factorloom._fm.encoding.fields import DateField
from factorloom._fm.encoding.table_builder import UNIQUE_ROLE
from factorloom._fm.model import FittedModel
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message

_MAX_COLUMNS_SHOWN = 50


def announce_data(
    n_rows: int, n_weightless: int, target: Target, columns_by_role: dict[str, list[str]]
) -> None:
    """Say what the label means, and which role each column has."""
    _announce_labels(n_rows, target)
    warn_of_weightless(n_weightless)
    for role, columns in columns_by_role.items():
        listed = ", ".join(columns[:_MAX_COLUMNS_SHOWN])
        if len(columns) > _MAX_COLUMNS_SHOWN:
            listed += f" and {len(columns) - _MAX_COLUMNS_SHOWN:,} more"
        notice(f"  {role}: {listed}")
    if UNIQUE_ROLE in columns_by_role:
        listed = ", ".join(map(repr, columns_by_role[UNIQUE_ROLE][:_MAX_COLUMNS_SHOWN]))
        warn(
            Message(
                "left out as unique for each row: {listed}. Name such a column in `ignore` to "
                "confirm it, or in `categorical`, `numeric` or `text` to use it",
                listed=listed,
            )
        )


def announce_new_rows(model: FittedModel) -> None:
    """Say what the labels were in the latest rows of continued training."""
    batch = model.training.last_batch
    assert batch
    target = dataclasses.replace(model.target, mean=batch.batch_mean_label or 0.0)
    _announce_labels(int(batch.batch_rows), target)


def announce_last_periods(model: FittedModel) -> None:
    """Continued training adds no periods, since a forecast needs the last one to keep learning."""
    for field in getattr(model.encoder, "fields", ()):
        if isinstance(field, DateField) and field.period_ends:
            notice(
                f"In {field.column!r}, all dates {field.label_of(field.size - 1)} share one "
                "period, which follows the latest rows. A new fit gives them their own."
            )


def warn_of_weightless(n_rows: int) -> None:
    if n_rows:
        warn(f"dropped {n_rows:,} rows with no weight or no impressions")


def _announce_labels(n_rows: int, target: Target) -> None:
    if target.is_multiclass:
        meaning = f"{len(target.classes)} classes"
        if not any(isinstance(label, str) for label in target.classes):
            meaning += ", in no order (a regression would predict a number)"
    elif target.classes:
        meaning = f"the positive class is {target.classes[1]!r} ({target.mean:.1%})"
    else:
        meaning = "grades of relevance" if target.group else target.task
    notice(f"Read {n_rows:,} rows. Label {target.label!r}: {meaning}.")
