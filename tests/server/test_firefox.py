"""The page and a report in the system's Firefox, driven by Marionette since Playwright cannot."""

import json
import os
import shutil
import socket
import subprocess
import time

import pytest

import factorloom as fl
from factorloom import evaluation
from factorloom._simulate.clicks import simulate_ads

PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PROGRAM, reason="no Firefox is on the PATH")]


ENTER, ARROW_DOWN = "\ue007", "\ue015"


class Firefox:
    """The few WebDriver commands that the tests need."""

    def __init__(self, line):
        self._line = line
        self._replies = line.makefile("rb")
        self._receive()
        self.send("NewSession")
        self.send("SetWindowRect", width=1280, height=1000)

    def _receive(self):
        length = b"".join(iter(lambda: self._replies.read(1) or b":", b":"))
        return json.loads(self._replies.read(int(length)))

    def send(self, name, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{name}", parameters])
        self._line.sendall(f"{len(message)}:{message}".encode())
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def wait_for(self, expression):
        """Return the first true value of an expression."""
        script = f"return {expression}"
        return soon(lambda: self.send("ExecuteScript", script=script, args=[])["value"])

    def wait_for_text(self, selector, text):
        self.wait_for(
            "document.body.ariaBusy === 'false' && "
            f"document.querySelector({selector!r})?.textContent.includes({text!r})"
        )

    def type(self, selector, keys):
        node = self._find(selector)
        self.send("ElementSendKeys", id=next(iter(node.values())), text=keys)

    def press(self, selector, pointer="mouse", times=1, x=0, y=0):
        move = {"type": "pointerMove", "origin": self._find(selector), "x": x, "y": y}
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")] * times
        source = {"type": "pointer", "id": pointer, "parameters": {"pointerType": pointer}}
        self.send("PerformActions", actions=[source | {"actions": [move, *presses]}])

    def _find(self, selector):
        return self.wait_for(f"document.querySelector({selector!r})")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    profile = tmp_path_factory.mktemp("firefox")
    preferences = {"marionette.port": 0, "dom.w3c_touch_events.enabled": 1}
    lines = [f'user_pref("{name}", {value});\n' for name, value in preferences.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [PROGRAM, "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, **quiet) as browser:
        try:
            port_file = profile / "MarionetteActivePort"
            port = int(soon(lambda: port_file.exists() and port_file.read_text()))
            with socket.create_connection(("127.0.0.1", port)) as line:
                yield Firefox(line)
        finally:
            browser.terminate()


def soon(value):
    deadline = time.monotonic() + 60
    while not (found := value()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def test_a_row_is_typed_and_candidates_are_ranked(firefox, server):
    firefox.send("Navigate", url=f"{server.address}/#model=ads")
    firefox.wait_for_text("#by-field", "The prediction")
    firefox.type("[aria-label=country]", f"Atlantis{ENTER}")
    firefox.wait_for_text("#unseen", "country")
    firefox.type("#candidates", "ad_type;price\nLink;34,490\nLink;2,5")
    firefox.type("#value", ENTER)
    firefox.wait_for_text("#ranked", "Link · 34,490")


@pytest.mark.parametrize("pointer", ["mouse", "touch"])
def test_suggestions_are_picked_and_back_undoes_each_step(firefox, server, pointer):
    firefox.send("Navigate", url=f"{server.address}/#model=films&user=")
    firefox.wait_for_text("#remark", "Choose a user")
    firefox.type("#user", "u77")
    firefox.wait_for("document.querySelectorAll('#user-options li').length === 1")
    firefox.press("#user-options li", pointer)
    firefox.wait_for_text("#remark", "For u77")
    firefox.type("#add", f"Alien{ENTER}")
    firefox.wait_for_text("#session", "Alien (1979)")
    firefox.type("#look-up", "godf")
    firefox.wait_for("document.querySelectorAll('#look-up-options li').length === 2")
    firefox.type("#look-up", ARROW_DOWN + ENTER)
    firefox.wait_for_text("#list-title", "Like Godfather, The")
    firefox.send("Back")
    firefox.wait_for_text("#remark", "For u77, after this session.")
    firefox.send("Back")
    firefox.wait_for_text("#remark", "For u77.")


@pytest.mark.parametrize("pointer", ["mouse", "touch"])
def test_the_map_takes_a_point_and_a_place(firefox, server, pointer):
    firefox.send("Navigate", url=f"{server.address}/#model=city&user=u3")
    firefox.wait_for_text("#remark", "For u3 at 19:00.")
    firefox.press("#map", pointer, y=-260)
    firefox.wait_for_text("#remark", "from the chosen point")
    firefox.press(".pin > span", pointer)
    firefox.wait_for_text("#list-title", "Like ")


def test_a_double_click_only_zooms(firefox, server):
    firefox.send("Navigate", url=f"{server.address}/#model=city&user=u4")
    firefox.wait_for_text("#remark", "For u4")
    firefox.press("#map", times=2, y=-260)
    firefox.wait_for("location.hash.includes('map=')")
    time.sleep(0.6)
    assert "here=" not in firefox.wait_for("location.hash")


def test_a_report_is_drawn(firefox, models, tmp_path):
    result = evaluation.evaluate(fl.load(models / "ads.safetensors"), simulate_ads(500, seed=1))
    result.report(tmp_path / "report.html")
    firefox.send("Navigate", url=(tmp_path / "report.html").as_uri())
    drawn = "'drawn' in document.body.dataset && document.querySelectorAll('.js-line').length"
    assert firefox.wait_for(drawn) >= 6
