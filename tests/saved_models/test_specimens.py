import json

import pytest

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
        # It lists i25, which one user alone has had. That score came from the user's events, and must have fallen.
        private = found["items"].index("i25")
        assert found["scores"].pop(private) < expected["scores"].pop(private) - 1
    assert found["scores"] == pytest.approx(expected["scores"], rel=1e-4, abs=1e-6)


def test_every_model_has_a_specimen_in_the_current_format():
    names = {
        path.stem for path in specimens.saved() if path.parent.name == f"format_{FORMAT_VERSION}"
    }
    assert names >= {f"poi-{name}" for name in model_names()}
    assert names >= {f"items-{name}" for name in ("auto", "fm", "ease")}
    assert names >= {f"click-{name}" for name in (*MODELS, "gibbs")}
