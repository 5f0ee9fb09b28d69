"""Turning the members of a search into the one model that is kept."""

import dataclasses

import numpy as np

from factorloom._click.auto.members import BlendMember
from factorloom._click.auto.merging import merge_models, truncate
from factorloom._click.auto.search import MemberSearch
from factorloom._fm.losses import get_loss
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights, table_bytes
from factorloom._fm.solvers.base import Trial
from factorloom._fm.solvers.shrinkage import ConstantBaseline
from factorloom._runtime.threads import single_threaded_blas

_RANKS = (4, 8, 16, 32, 64)  # the numbers of factors that the merged model may have
_MAX_BYTES = 2**27  # of the merged model, unless the default one is larger
_MERGE_TOLERANCE = 2e-4  # the share of the loss that may be given up for fewer factors


def finish_blend(search: MemberSearch, weights: np.ndarray) -> tuple[Trial, np.ndarray]:
    """Return the final trial, and the weight that each member has in it.

    The members are merged into a model of the default kind. The default model is kept alone if the
    blend is no better than a constant, or if merging would lose more than blending gains.
    """
    default = search.members[0]
    blend_loss = search.loss_of_blend(weights)
    loss_name = search.default.data.target.loss
    constant = ConstantBaseline.on_validation(default.trial, loss_name, search.default.workers)
    finished_default = default.finished(search.valid.rows)

    if len(search.members) > 1 and blend_loss < constant.loss:
        members = _finished_members(search, weights, finished_default)
        tolerance = _MERGE_TOLERANCE * blend_loss
        merged, added_loss = _merge(search, members, finished_default.weights, tolerance)
        gain = search.loss_of_scores(default.scores) - blend_loss
        if added_loss <= max(gain, 2 * tolerance):
            return _merged_trial(search, merged, blend_loss), weights

    default_alone = np.zeros(len(weights))
    default_alone[0] = 1
    return dataclasses.replace(finished_default.trial, data=search.split), default_alone


def _finished_members(
    search: MemberSearch, weights: np.ndarray, finished_default: BlendMember
) -> list[tuple[float, BlendMember]]:
    """Finish training the members that have any weight."""
    finished = [(weights[0], finished_default)] if weights[0] else []
    for weight, member in zip(weights[1:], search.members[1:], strict=True):
        if weight:
            finished.append((weight, member.finished(search.valid.rows)))
    return finished


def _merge(
    search: MemberSearch,
    members: list[tuple[float, BlendMember]],
    default: Weights,
    tolerance: float,
) -> tuple[Weights, float]:
    """Merge the members with the fewest factors that add no more than `tolerance` to the loss.

    Returns the merged weights, and a second-order estimate of the loss that merging adds.
    """
    ranks = _ranks_that_fit(default.shape)
    with single_threaded_blas():
        largest = merge_models(
            [(weight, member.weights) for weight, member in members],
            default.shape._replace(factors=ranks[-1]),
            cross_scale=default.cross_scale,
            encoder=search.split.encoder,
            counts=search.split.learned_rows.counts,
            workers=search.default.workers,
        )
    exact_scores = np.sum([weight * member.scores for weight, member in members], axis=0)
    curvature = get_loss(search.default.data.target.loss).curvature(exact_scores)
    for rank in ranks:
        merged = largest if rank == ranks[-1] else truncate(largest, rank)
        errors = merged.score(search.valid.rows) - exact_scores
        added_loss = float(np.mean(curvature * errors**2) / 2)
        if added_loss <= tolerance:
            break
    # With the default model's optimiser state, training can be resumed from the blend.
    merged.squares[:] = default.squares
    merged.rarity[:] = default.rarity
    merged.bias[1] = default.bias[1]
    return merged, added_loss


def _ranks_that_fit(shape: Shape) -> list[int]:
    max_bytes = max(_MAX_BYTES, table_bytes(shape))
    ranks = [rank for rank in _RANKS if table_bytes(shape._replace(factors=rank)) <= max_bytes]
    return ranks or [shape.factors]


def _merged_trial(search: MemberSearch, merged: Weights, blend_loss: float) -> Trial:
    if search.split.held_out:  # The merged model has learned these rows, so they cannot test it.
        loss = blend_loss
    else:
        loss = search.loss_of_scores(merged.score(search.valid.rows))
    default = search.members[0].trial
    return Trial(
        settings=dataclasses.replace(default.settings, n_factors=merged.shape.factors),
        data=search.split,
        members=[merged],
        link=default.link,
        history=default.history,
        final_loss=loss,
    )
