"""One run of each contender on Brightkite's check-ins, or on a simulated city's without them."""

import functools
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.environments import IMPLICIT, PYTTB, Peer
from benchmarks.folders import REAL_DATA, WORKLOADS
from benchmarks.processes import Finished, call, scratch
from benchmarks.stopwatch import seconds_for
from benchmarks.turns import Figures
from factorloom._poi.data.checkins import read_checkins
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.visits import Visits
from factorloom._poi.models.base import FitContext
from factorloom._poi.registry import model_class
from factorloom._recommend.query.ranking import Eligible
from factorloom._simulate.city import simulate_city

RANKS = {"tenmf-paper": 35, "tenmf": 128}
SWEEPS = 6

_BRIGHTKITE = REAL_DATA / "checkins" / "brightkite_na"
SOURCE = "Brightkite's (Cho, Myers and Leskovec 2011)" if _BRIGHTKITE.exists() else "simulated"


def checkin_files() -> tuple[Path, Path]:
    """Return the files of the check-ins and of the friendships."""
    if _BRIGHTKITE.exists():
        return _BRIGHTKITE / "random" / "train.csv.gz", _BRIGHTKITE / "friends.csv.gz"
    checkins = WORKLOADS / "city_checkins.csv"
    friends = WORKLOADS / "city_friends.csv"
    if not friends.exists():
        WORKLOADS.mkdir(parents=True, exist_ok=True)
        city = simulate_city(400_000, 3_000, 7_000)  # About Brightkite's size.
        city.checkins.write_csv(checkins)
        city.friends.write_csv(friends)
    return checkins, friends


def run_ours(model: str, threads: int) -> Figures:
    return call(f"{__name__}:sweep_and_recommend", name=model, threads=threads).result


def sweep_and_recommend(name: str, threads: int) -> Figures:
    visits = _visits()
    no_search: dict[str, Any] = {"choose": False} if name == "tenmf" else {}
    model = model_class(name)(n_factors=RANKS[name], epochs=SWEEPS, **no_search)
    model.fit(visits, FitContext(threads=threads))
    sweep = model.timings()["seconds_per_sweep"]
    everyone = Queries.of(np.arange(visits.n_users), 19 * 60)
    unvisited = Eligible(visits.counts)
    return {
        "sweep": [sweep],
        "cell": [sweep / np.unique(_cells(), axis=0).size],
        "top": seconds_for(lambda: model.top(everyone, 10, unvisited, threads)),
    }


def run_pyttb(threads: int) -> Figures:
    finished = _call(
        PYTTB, "sweep", threads=threads, blas_threads=threads, rank=RANKS["tenmf-paper"]
    )
    ends = [time for time, line in finished.lines if line.lstrip().startswith("Iter")]
    return {"sweep": [float(np.median([end - start for start, end in pairwise(ends)]))]}


def run_implicit(threads: int) -> Figures:
    finished = _call(
        IMPLICIT, "sweep_and_recommend", threads=threads, blas_threads=threads, rank=RANKS["tenmf"]
    )
    return finished.result


def _call(peer: Peer, function: str, **arguments: Any) -> Finished:
    with scratch() as folder:
        np.save(folder / "cells.npy", _cells())
        return peer.call(function, cells=folder / "cells.npy", sweeps=SWEEPS, **arguments)


@functools.cache
def _visits() -> Visits:
    checkins, friends = checkin_files()
    return read_checkins(checkins, friends=friends, timezone="UTC")._visits


def _cells() -> np.ndarray:
    visits = _visits()
    return np.column_stack([visits.user, visits.place, visits.hour]).astype(np.int64)
