import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from factorloom._cli.main import main

pytest_plugins = ["tests.browser", "tests.click_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Run a command in this process, and check its exit status."""

    def run(*arguments, status=0):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        outcome = Outcome(ending.value.code or 0, *capfd.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def real_data():
    """The folder of public research data, which is not part of the repository."""
    folder = Path(os.environ.get("FACTORLOOM_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set FACTORLOOM_DATA to its folder")
    return folder
