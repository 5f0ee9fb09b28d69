"""What a TenMF fit has learned, for the charts of its convergence and its hour profiles."""

import numpy as np

from factorloom._poi.models.base import Model
from factorloom._poi.models.tenmf import TenMFModel
from factorloom.evaluation._scores import Figures

_COMPONENTS_SHOWN = 8
_PLACES_NAMED = 2


def decomposition_figures(model: Model) -> Figures:
    """A TenMF model's loss after each sweep and its strongest components. Others have none."""
    if not isinstance(model, TenMFModel):
        return {}
    member = model.blend.members[0]

    # A component's sign can move between its factors. Make its largest users and places positive,
    # so that a high point in its profile means more visits.
    user_signs = np.sign((member.users**3).sum(axis=0))
    place_signs = np.sign((member.places**3).sum(axis=0))
    profiles = member.profiles[-1] * user_signs * place_signs

    norms = [np.linalg.norm(factor, axis=0) for factor in (member.users, member.places, profiles)]
    strengths = np.prod(norms, axis=0)
    n_shown = min(_COMPONENTS_SHOWN, np.count_nonzero(strengths))
    components = []
    for component in np.argsort(-strengths)[:n_shown]:
        top_places = np.argsort(-member.places[:, component] * place_signs[component])
        profile = profiles[:, component]
        components.append(
            {
                "places": [model.visits.place_label(place) for place in top_places[:_PLACES_NAMED]],
                "profile": (profile / np.abs(profile).max()).tolist(),
            }
        )
    decomposition = {
        "losses": list(member.cp.losses),
        "seconds": list(member.cp.seconds),
        "components": components,
    }
    return {"decomposition": decomposition}
