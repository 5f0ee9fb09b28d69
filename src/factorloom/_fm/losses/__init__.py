"""The losses that a model can be trained with, one file each.

To add a pointwise loss, write a file like `squared.py` and add its name to `registry.LOSSES`.
"""

from importlib import import_module

from factorloom._fm.losses.base import Loss
from factorloom._fm.losses.links import PROBIT, Link
from factorloom._fm.registry import LOSSES

_LOSSES: dict[str, Loss] = {name: import_module(f"{__name__}.{name}").LOSS for name in LOSSES}
# The Gibbs sampler fits classes with a probit link, which belongs to no loss.
_LINKS = {loss.link.name: loss.link for loss in _LOSSES.values()} | {PROBIT.name: PROBIT}


def get_loss(name: str) -> Loss:
    if name not in _LOSSES:
        raise ValueError(f"there is no loss {name!r}")
    return _LOSSES[name]


def get_link(name: str) -> Link:
    if name not in _LINKS:
        raise ValueError(f"there is no link {name!r}")
    return _LINKS[name]
