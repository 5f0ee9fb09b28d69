"""Pickles that release 0.1.0 made of simulated data, after some queries: one for each model that it could pickle."""

import json
import pickle
import tarfile
from pathlib import Path

import pytest

import factorloom as fl
from tests.saved_models.specimens import outputs

with tarfile.open(Path(__file__).with_name("pickles_0.1.0.tar.xz")) as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
EXPECTED = json.loads(FILES["expected.json"])


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"checkins"}))
def test_a_recommender_answers_as_it_did(name):
    model, expected = pickle.loads(FILES[name]), EXPECTED[name]
    assert isinstance(model, fl.TenMF if name == "tenmf-weekday" else fl.Recommender)
    found = outputs(Path("poi"), model)
    assert found["places"] == expected["places"]
    assert found["scores"] == pytest.approx(expected["scores"], rel=1e-4, abs=1e-6)
    settings = expected["describe"]["settings"] | ({"prior": 0} if expected["describe"]["model"] == "tenmf" else {})
    assert model.describe() == expected["describe"] | {"min_visitors": 1, "settings": settings}


def test_checkins_and_an_unfitted_recommender_can_still_be_fitted():
    checkins, model = pickle.loads(FILES["checkins"]), pickle.loads(FILES["unfitted"])
    assert checkins.describe() == EXPECTED["checkins"]
    assert model.get_params() == fl.TenMF(n_factors=3, random_state=5, split="random", threads=1).get_params()
    assert model.fit(checkins).describe()["seed"] == 5


def test_tensors_open():
    tensor, cp = pickle.loads(FILES["tensor"])
    assert cp.predict(tensor.indices).tolist() == [1, 1]
    assert tensor.values.tolist() == [1, 2]
