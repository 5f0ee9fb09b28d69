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


@pytest.fixture
def firefox(tmp_path):
    """A function that opens an address, and gives the first true value of an expression."""
    (tmp_path / "user.js").write_text('user_pref("marionette.port", 0);\n')
    command = [PROGRAM, "--headless", "--marionette", "--no-remote", "--profile", tmp_path]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(tmp_path)}, **quiet) as browser:
        try:
            port = tmp_path / "MarionetteActivePort"
            with socket.create_connection(
                ("127.0.0.1", int(soon(lambda: port.exists() and port.read_text())))
            ) as line:
                replies = line.makefile("rb")

                def receive():
                    return json.loads(
                        replies.read(int(b"".join(iter(lambda: replies.read(1) or b":", b":"))))
                    )

                def send(name, **parameters):
                    message = json.dumps([0, 1, f"WebDriver:{name}", parameters])
                    line.sendall(f"{len(message)}:{message}".encode())
                    _, _, error, result = receive()
                    assert not error, error
                    return result

                def look(address, expression):
                    send("Navigate", url=address)
                    return soon(
                        lambda: send("ExecuteScript", script=f"return {expression}", args=[])[
                            "value"
                        ]
                    )

                receive()
                send("NewSession")
                yield look
        finally:
            browser.terminate()


def soon(value):
    deadline = time.monotonic() + 60
    while not (found := value()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def test_every_view_and_a_report_work_in_firefox(firefox, server, models, tmp_path):
    for view, selector, count in (
        ("ads", "#by-field tr", 8),
        ("city", ".pin", 10),
        ("shop", "#item-list li", 10),
    ):
        assert (
            firefox(
                f"{server.address}/#model={view}", f"document.querySelectorAll('{selector}').length"
            )
            == count
        )
    evaluation.evaluate(fl.load(models / "ads.safetensors"), simulate_ads(500, seed=1)).report(
        tmp_path / "report.html"
    )
    assert (
        firefox(
            (tmp_path / "report.html").as_uri(),
            "'drawn' in document.body.dataset && document.querySelectorAll('.js-line').length",
        )
        >= 6
    )
