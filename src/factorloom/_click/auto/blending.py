"""Turning the members of a search into the one model that is kept."""

import dataclasses

import numpy as np

from factorloom._click.auto.members import BlendMember
from factorloom._click.auto.merging import merge_models, truncate
from factorloom._click.auto.search import MemberSearch
from factorloom._fm.encoding.fields import StatisticField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_loss
from factorloom._fm.models.base import Shape
from factorloom._fm.models.heads import score_heads
from factorloom._fm.models.weights import STARTING_SQUARES, Weights, table_bytes
from factorloom._fm.solvers.base import Trial
from factorloom._fm.solvers.calibration import calibrate_bias
from factorloom._fm.solvers.shrinkage import LOSS_TOLERANCE
from factorloom._fm.training_data import EncodedSplit

_RANKS = (4, 8, 16, 32, 64)  # the numbers of factors that the merged model may have
_MAX_BYTES = 2**27  # of the merged model, unless the default one is larger
_MERGE_TOLERANCE = 5e-4  # the share of the loss that may be given up for fewer factors
_MAX_HALVINGS = 10
_FROZEN = 1e12  # an accumulator that stops its weights from moving

WeightedMembers = list[tuple[float, BlendMember]]


def finish_blend(search: MemberSearch, weights: np.ndarray) -> tuple[Trial, np.ndarray]:
    """Return the final trial, and the weight that each member has in it.

    The members are merged into a model of the default kind. If that would lose more than blending
    gains, the best member of that kind is kept alone.
    """
    shrink_factor = _shrink_factor(search, weights)
    weights = weights * shrink_factor
    trial, added_loss = _merged_trial(search, weights)

    own_kind = [member.recipe.kind == search.members[0].recipe.kind for member in search.members]
    alone = min(np.eye(len(weights))[own_kind] * shrink_factor, key=search.loss_of_blend)
    blend_loss = search.loss_of_blend(weights)
    gain = search.loss_of_blend(alone) - blend_loss
    if added_loss > max(gain, 2 * _MERGE_TOLERANCE * blend_loss):
        weights = alone
        trial, _ = _merged_trial(search, alone)
    return dataclasses.replace(trial, shrink_factor=shrink_factor), weights


def default_trial(search: MemberSearch) -> Trial:
    """Return the default member as it is, with the encoder's own features."""
    default = search.members[0]
    heads = [
        default.folded(head, search.plain.encoder) for head in range(len(default.trial.members))
    ]
    _prepare_to_resume(heads, default, search.plain)
    return dataclasses.replace(default.trial, data=search.plain, members=heads)


def _shrink_factor(search: MemberSearch, weights: np.ndarray) -> float:
    """Halve the blend's distance from the constant until it is no worse than the constant."""
    constant_loss = search.loss_of_blend(0 * weights)
    factors = 0.5 ** np.arange(_MAX_HALVINGS)
    max_loss = constant_loss + LOSS_TOLERANCE
    good = (factor for factor in factors if search.loss_of_blend(factor * weights) <= max_loss)
    return float(next(good, factors[-1] / 2))


def _merged_trial(search: MemberSearch, weights: np.ndarray) -> tuple[Trial, float]:
    """Return the blend as one model, and an estimate of the loss that merging adds."""
    members = [pair for pair in zip(weights.tolist(), search.members, strict=True) if pair[0]]
    n_added = max(member.plan.n_fields for _, member in members) - search.plain.encoder.n_fields
    split = search.extension.first(n_added).applied_to(search.plain, learns_holdout=True)
    workers = search.default.workers
    if split.held_out:
        all_rows = EncodedSplit(split.encoder, split.learned_rows, valid=None, held_out=False)
        members = workers.map(lambda pair: (pair[0], pair[1].retrained_on(all_rows)), members)

    loss = search.loss_of_blend(weights)
    heads, added_loss = _merge(search, members, split, _MERGE_TOLERANCE * loss)
    target = search.default.data.target
    if get_loss(target.loss).calibrates_bias:
        calibrate_bias(heads[0], split.learned_rows, target.loss, workers)
    default = search.members[0]
    _prepare_to_resume(heads, default, split)
    if split.valid and not split.held_out:  # Otherwise the model has learned the validation rows.
        loss = search.stacker.mean_loss(score_heads(heads, split.valid.whole().rows))
    settings = dataclasses.replace(default.trial.settings, n_factors=heads[0].shape.factors)
    trial = Trial(settings, split, heads, target.link, default.trial.history, final_loss=loss)
    return trial, added_loss


def _merge(
    search: MemberSearch, members: WeightedMembers, split: EncodedSplit, tolerance: float
) -> tuple[list[Weights], float]:
    """Merge the members with the fewest factors that add no more than `tolerance` to the loss.

    Returns the merged heads, and a second-order estimate of the loss that merging adds.
    """
    encoder = split.encoder
    default = search.members[0].trial.members[0]
    shape = default.shape._replace(features=encoder.n_features, fields=encoder.n_fields)
    ranks = _ranks_that_fit(shape, len(search.constant_biases))
    constant_weight = 1 - sum(weight for weight, _ in members)
    largest = []
    for head, constant in enumerate(search.constant_biases):
        merged = merge_models(
            [(weight, member.folded(head, encoder)) for weight, member in members],
            shape._replace(factors=ranks[-1]),
            cross_scale=default.cross_scale,
            encoder=encoder,
            counts=split.learned_rows.counts,
            workers=search.default.workers,
        )
        merged.bias[0] += constant_weight * constant
        largest.append(merged)

    assert split.valid
    valid = split.valid.whole()
    weights = np.array([weight for weight, _ in members])
    exact = search.stacker.blend([member.score(valid.rows) for _, member in members], weights)
    curvature = get_loss(search.default.data.target.loss).curvature(exact)
    for rank in ranks:
        heads = largest if rank == ranks[-1] else [truncate(head, rank) for head in largest]
        errors = score_heads(heads, valid.rows) - exact
        added_loss = float(np.sum(curvature * errors**2) / 2 / valid.size)
        if added_loss <= tolerance:
            break
    return heads, added_loss


def _ranks_that_fit(shape: Shape, n_heads: int) -> list[int]:
    max_bytes = max(_MAX_BYTES // n_heads, table_bytes(shape))
    ranks = [rank for rank in _RANKS if table_bytes(shape._replace(factors=rank)) <= max_bytes]
    return ranks or [shape.factors]


def _prepare_to_resume(heads: list[Weights], default: BlendMember, split: EncodedSplit) -> None:
    """Give each feature the accumulators that the default member has for one as frequent."""
    counts = split.learned_rows.counts
    n_tokens = default.trial.data.train.counts.sum()
    for head, trained in zip(heads, default.trial.members, strict=True):
        per_token = (trained.squares - STARTING_SQUARES).sum(axis=0).clip(0) / max(n_tokens, 1)
        head.squares[:] = STARTING_SQUARES + counts[:, None] * per_token
        head.rarity[:] = 0
        head.add_counts(counts)
        head.bias[1] = trained.bias[1]
        if isinstance(split.encoder, TableEncoder):
            # Rows that are given again are part of the statistics, and would teach blind trust.
            is_statistic = [isinstance(field, StatisticField) for field in split.encoder.fields]
            head.squares[np.array(is_statistic)[split.encoder.feature_fields()]] = _FROZEN
