"""What came after the fit, in a model file; and all of a model's check-ins without one user's."""

from dataclasses import replace

import numpy as np

from factorloom._poi.data.slots import DAYS, MINUTES_A_DAY
from factorloom._poi.data.storage import LATEST_TIME
from factorloom._poi.data.visits import Visits
from factorloom._poi.live.counts import records
from factorloom._poi.live.state import Live
from factorloom._storage import Contents, pack_texts, unpack_texts
from factorloom.errors import InputError

_TEXTS = ("place", "name", "category")


def live_to_contents(live: Live) -> Contents:
    places, later = live.places.later(), live.later
    arrays = {
        name: np.ascontiguousarray(later[name])
        for name in ("user", "place", "time", "minute", "weekday")
    }
    arrays |= {f"{name}_texts": pack_texts(places[name].to_list()) for name in _TEXTS}
    arrays["coordinates"] = np.ascontiguousarray(live.places.coordinates[live.places.n_fitted :])
    arrays["public"] = live.places.public[live.places.n_fitted :].astype(np.uint8)
    return Contents({}, arrays | {"user_texts": pack_texts(live.users.later)})


def live_from_contents(contents: Contents, visits: Visits) -> Live:
    users, ids, *labels = (
        unpack_texts(contents.arrays[f"{name}_texts"]) for name in ("user", *_TEXTS)
    )
    coordinates = contents.array("coordinates", np.float64, len(ids), 2)
    public = contents.array("public", np.uint8, len(ids)).astype(bool)
    user = contents.indices("user", np.int32, None, below=visits.n_users + len(users))
    place = contents.indices("place", np.int32, len(user), below=visits.n_places + len(ids))
    time = contents.array("time", np.int64, len(user))
    minute = contents.indices("minute", np.int16, len(user), below=MINUTES_A_DAY)
    weekday = contents.indices("weekday", np.int16, len(user), below=DAYS)
    for fitted, later in ((visits.user_ids, users), (visits.place_ids, ids)):
        if later and (None in later or len(set(later)) < len(later) or fitted.is_in(later).any()):
            raise ValueError("an id is missing or repeated")
    if (abs(coordinates) > (90, 180)).any() or (abs(time / LATEST_TIME) > 1).any():
        raise ValueError("a coordinate or time is out of range")
    live = Live(visits)
    live.places.add(list(zip(ids, *labels, *coordinates.T.tolist(), public.tolist(), strict=True)))
    if len(user):
        live.add(records(user, place, time, minute, weekday), users)
    return live


def without_user(live: Live, user: int) -> tuple[Live, np.ndarray, np.ndarray]:
    """The same with no trace of a user; and which of the fit's users and places are kept in it.

    A place that only they had visited goes too, unless it is public.
    """
    visits, later, places = live.visits, live.later, live.places
    if (visits.user == user).all():
        raise InputError("this is the only user of the fit; delete the model instead")
    own, users, kept = (
        live.history(user)["place"],
        np.arange(len(live.users)) != user,
        np.ones(len(places), bool),
    )
    kept[own] = (live.counts.visitors[own] > 1) | places.public[own]
    fitted_users, fitted_places = users[: visits.n_users], kept[: visits.n_places]
    rest = replace(
        visits, coordinates=None, listed_coordinates=visits.place_coordinates, unvisited=None
    )
    smaller = Live(rest.take(rest.user != user).only(fitted_users, fitted_places))
    smaller.places.add(places.later().filter(kept[visits.n_places :]).rows())
    if len(later := later[later["user"] != user]):
        later["user"], later["place"] = (
            (users.cumsum() - 1)[later["user"]],
            (kept.cumsum() - 1)[later["place"]],
        )
        smaller.add(
            later,
            [str(live.users[code]) for code in range(visits.n_users, len(users)) if code != user],
        )
    return smaller, fitted_users, fitted_places
