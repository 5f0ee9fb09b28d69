"""Choosing a kind of model that suits the data and the solver."""

import dataclasses

from factorloom._fm.data.sources import Source
from factorloom._fm.models.base import architecture
from factorloom._fm.params import AUTO, TrainingSettings
from factorloom._fm.registry import MODELS
from factorloom._fm.solvers.base import solver_class
from factorloom._runtime.wording import Message
from factorloom.errors import InputError


def choose_model(asked: TrainingSettings, source: Source) -> TrainingSettings:
    """Return the settings with a model named: the one asked for, or else the first that suits."""
    solver = solver_class(asked.solver)
    if asked.l1 is not None and not solver.takes_l1:
        raise InputError(Message("`l1` goes with `solver='ftrl'`"))
    wanted = solver.usual_model if asked.model in (None, AUTO) else asked.model
    if wanted and not _suits_data(wanted, source):
        raise InputError(
            Message(
                "{source} is sparse and its fields are missing, which {wanted} needs; use "
                "`model='fm'`, or give fields "
                "(libffm text, or the fields parameter for a SciPy matrix)",
                source=source.name,
                wanted=wanted,
            )
        )
    for name in [wanted] if wanted else MODELS:
        if solver.supports(architecture(name)) and _suits_data(name, source):
            return dataclasses.replace(asked, model=name)
    supported = " or ".join(name for name in MODELS if solver.supports(architecture(name)))
    raise InputError(
        Message(
            "`solver={solver!r}` is for {supported}, not {wanted}",
            solver=asked.solver,
            supported=supported,
            wanted=wanted,
        )
    )


def _suits_data(model: str, source: Source) -> bool:
    return source.has_fields or not architecture(model).needs_fields
