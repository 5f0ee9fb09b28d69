import json
import pickle

import pytest
import safetensors

import factorloom as fl
from factorloom._fm.registry import MODELS
from factorloom._poi.registry import model_names
from factorloom._storage.contents import FORMAT_VERSION
from tests.saved_models import specimens

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")


@pytest.mark.parametrize(
    "path", specimens.saved(), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_saved_model_still_gives_its_outputs(path):
    expected, found = (
        json.loads(path.with_suffix(".json").read_text()),
        specimens.outputs(path, fl.load(path)),
    )
    assert found.get("places") == expected.get("places")
    assert found.get("items") == expected.get("items")
    if (path.parent.name, path.stem) == ("format_2", "items-ease"):
        # It lists i25, which only one user has had. That score came from the user's events, so it
        # must have fallen.
        private = found["items"].index("i25")
        assert found["scores"].pop(private) < expected["scores"].pop(private) - 1
    assert found["scores"] == pytest.approx(expected["scores"], rel=1e-4, abs=1e-6)


def stored_contents(path):
    """Return the metadata and arrays of a file, as the release that wrote it also pickled them."""
    with safetensors.safe_open(path, "numpy") as file:
        names = set(file.keys()) - {"checksum"}
        return json.loads(file.metadata()["meta"]), {name: file.get_tensor(name) for name in names}


@pytest.mark.parametrize(
    "name",
    ["format_1/click-ffm", "format_1/poi-ease", "format_2/items-ease", "format_2/poi-ranker"],
)
def test_a_pickle_of_an_old_format_is_upgraded_like_its_file(name):
    path = specimens.FOLDER / f"{name}.safetensors"
    model = fl.load(path)
    meta, arrays = stored_contents(path)
    if path.name.startswith("click"):
        old_state = {"_contents": {"meta": meta, "arrays": arrays}}
    else:
        old_state = {"_fitted": (meta, arrays)}

    class OldModel:
        def __reduce__(self):
            return object.__new__, (type(model),), model.__getstate__() | old_state

    unpickled = pickle.loads(pickle.dumps(OldModel()))
    pickled_again = pickle.loads(pickle.dumps(unpickled))
    expected = specimens.outputs(path, model)
    assert specimens.outputs(path, unpickled) == expected
    assert specimens.outputs(path, pickled_again) == expected


def test_every_model_has_a_specimen_in_the_current_format():
    names = {
        path.stem for path in specimens.saved() if path.parent.name == f"format_{FORMAT_VERSION}"
    }
    assert names >= {f"poi-{name}" for name in model_names()}
    assert names >= {f"items-{name}" for name in ("auto", "fm", "ease")}
    assert names >= {f"click-{name}" for name in (*MODELS, "gibbs")}
