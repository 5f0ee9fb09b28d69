"""The faults that show in a batch's labels, when they are set beside the model's predictions."""

import math
from collections.abc import Iterator

from scipy.special import xlogy

from factorloom._click.online.guard.evidence import Evidence, LabelSums
from factorloom._click.online.guard.faults import Fault
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.losses import get_loss
from factorloom._fm.training_record import LogHabits

_STANDARD_ERRORS = 4.0
# The slope of the labels on the predictions is 1 for a sound batch, and 0 for shuffled labels.
_LEAST_SLOPE = 0.3
_LEAST_SKILL = 0.003  # A smaller gain over a constant may be chance.
# Positives are lost if they fall short of both the earlier rate and the model's predictions.
_LEAST_RATIO = 0.9  # To each of them.
_LEAST_MEAN_RATIO = 0.82  # The geometric mean of the two ratios.
_LEAST_RATIO_TO_EARLIER = 0.78  # Below this, a model that usually predicts too few is no excuse.
_UNTRIED_CALIBRATION = 1.4  # New ids can put a model's first predictions this far out.
_STANDARD_ERRORS_OF_LOSS = 3.5
_LEAST_ROWS_FOR_CLASSES = 200
_CLASS_LOSS_FACTOR = 1.25


def label_faults(
    evidence: Evidence, history: Profile, target: Target, habits: LogHabits
) -> Iterator[Fault]:
    usual_loss = habits.usual_loss
    measure = get_loss(target.loss).measure.replace("_", " ")
    loss = target.shown_loss(evidence.mean_loss)
    losses = f"the {measure} is {loss:.4g}"
    if usual_loss:
        losses += f", against the usual {usual_loss:.4g}"
    if target.is_multiclass:
        if _classes_are_unrelated(evidence, target, usual_loss):
            yield Fault("labels", f"the labels in {target.label!r} look shuffled: {losses}")
        return

    slope, error = _slope(evidence.label_sums)
    is_unrelated = slope < min(_LEAST_SLOPE, 1 - _STANDARD_ERRORS * error)
    if slope < -_STANDARD_ERRORS * error:
        yield Fault("labels", f"the labels in {target.label!r} look flipped: {losses}")
    elif is_unrelated and _has_skill(history, target, habits):
        yield Fault("labels", f"the labels in {target.label!r} look shuffled: {losses}")
    elif not (target.is_standardised or target.group):
        yield from _lost_positives(evidence, history, target, habits)


def _slope(sums: LabelSums) -> tuple[float, float]:
    """Return the slope of the labels on the predictions, and its standard error."""
    y, p = sums.y / sums.weight, sums.p / sums.weight
    variance = sums.pp / sums.weight - p * p
    label_variance = sums.yy / sums.weight - y * y
    if variance <= 1e-12 * (1 + p * p) or label_variance <= 0:
        return 1.0, math.inf
    n_rows = sums.weight**2 / sums.weight_squared
    slope = (sums.yp / sums.weight - y * p) / variance
    return slope, math.sqrt(label_variance / variance / n_rows)


def _has_skill(history: Profile, target: Target, habits: LogHabits) -> bool:
    """Whether the model usually beats a constant. If not, labels unrelated to it are no news."""
    usual_loss = habits.usual_loss
    if usual_loss is None or target.group:
        return False
    if habits.constant_loss is not None:
        return usual_loss < (1 - _LEAST_SKILL) * habits.constant_loss
    if target.is_binary:
        rate = history.mean_label
        return usual_loss < -(xlogy(rate, rate) + xlogy(1 - rate, 1 - rate))
    return not target.is_standardised or usual_loss < target.deviation


def _lost_positives(
    evidence: Evidence, history: Profile, target: Target, habits: LogHabits
) -> Iterator[Fault]:
    sums = evidence.label_sums
    if not (sums.p and history.mean_label):
        return
    to_earlier = evidence.profile.mean_label / history.mean_label
    to_predicted = sums.calibration
    is_short = (
        max(to_earlier, to_predicted) < _LEAST_RATIO
        and to_earlier * to_predicted < _LEAST_MEAN_RATIO**2
    )
    calibration = max(habits.usual_calibration or _UNTRIED_CALIBRATION, 1)
    is_far_short = (
        to_earlier < _LEAST_RATIO_TO_EARLIER and to_predicted < _LEAST_RATIO * calibration
    )

    rate = history.mean_label
    spread = math.sqrt((1 - rate) / rate) if target.is_binary else target.deviation / rate
    relative_error = spread * math.sqrt(sums.weight_squared / sums.weight**2 + 1 / history.rows)
    if (is_short or is_far_short) and 1 - to_earlier > _STANDARD_ERRORS_OF_LOSS * relative_error:
        what = "positives" if target.is_binary else "counts"
        yield Fault(
            "labels",
            f"{what} look lost: column {target.label!r} has {1 - to_earlier:.0%} fewer than "
            "before, and the other columns do not explain it",
        )


def _classes_are_unrelated(evidence: Evidence, target: Target, usual_loss: float | None) -> bool:
    """Whether a model that had some skill does far worse than the batch's own shares would."""
    constant_loss = evidence.constant_loss(target) or 0.0
    if usual_loss is None or evidence.rows < _LEAST_ROWS_FOR_CLASSES:
        return False
    return evidence.mean_loss > max(constant_loss, _CLASS_LOSS_FACTOR * usual_loss)
