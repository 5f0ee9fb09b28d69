"""The manual's examples run and print what their pages show, and its links lead somewhere.

A page's `bash`, `sh` and `python` blocks run in order, among the demo's files. Its `python` blocks
share an interpreter. These conventions apply:

- A block that cannot run here starts with a comment that says why: `# Not tested: ...`.
- A `text` block is the output of the block before it, unless a heading is between them. It shows
  stdout, or stderr followed by stdout. If it shows an error, the command must fail.
- In output, `...` stands for any lines, or for any text within a line. Spacing does not matter.
  Decimals differ between processors, so they match within 2%, or one unit of the last digit shown.
- A block that ends with `factorloom serve` starts a server. Port 8000 in later blocks leads to it.
"""

import contextlib
import io
import math
import multiprocessing
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from factorloom._cli.demo import write_simulated_files
from factorloom.spark._session import has_java

ROOT = Path(__file__).parent.parent
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
}
BLOCK_OR_HEADING = re.compile(r"^```(\w*)\n(.*?)^```|^#+ ", re.MULTILINE | re.DOTALL)
EXEMPTION = re.compile(r"(#!.*\n)?# Not tested: \w+")
DECIMAL = r"(-?\d*\.\d+(?:e[-+]?\d+)?)"
DEMO_MODELS = {
    "ads.safetensors": "click fit clicks_train.csv --label clicked",
    "shop.safetensors": "items fit events.csv --items items.csv",
    "places.safetensors": "poi fit checkins.csv --friends friends.csv --places places.csv",
}
SERVER_START_SECONDS = 300  # It may have to compile kernels.


@dataclass
class Example:
    language: str
    code: str
    shown: str = ""


def examples_of(text):
    examples = []
    may_be_output = False
    for language, body in BLOCK_OR_HEADING.findall(text):
        if language == "text" and may_be_output:
            examples[-1].shown = body
        may_be_output = language in ("bash", "sh", "python") and not EXEMPTION.match(body)
        if may_be_output:
            examples.append(Example(language, body))
    return examples


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def line_matches(shown, printed):
    parts = re.split(rf"(\.\.\.)|{DECIMAL}", shown)
    texts, decimals = parts[0::3], parts[2::3]
    pattern = re.escape(texts[0])
    for decimal, text in zip(decimals, texts[1:], strict=True):
        pattern += (DECIMAL if decimal else ".*?") + re.escape(text)
    match = re.fullmatch(pattern, printed)
    if not match:
        return False
    for decimal, actual in zip(filter(None, decimals), match.groups(), strict=True):
        mantissa, _, exponent = decimal.partition("e")
        last_digit = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
        if not math.isclose(float(decimal), float(actual), rel_tol=0.02, abs_tol=1.01 * last_digit):
            return False
    return True


def output_matches(shown, printed):
    lines = lines_of(printed)
    positions = {0}  # The numbers of printed lines that the shown lines so far may stand for.
    for line in lines_of(shown):
        if line == "..." and positions:
            positions = set(range(min(positions), len(lines) + 1))
        else:
            positions = {
                position + 1
                for position in positions
                if position < len(lines) and line_matches(line, lines[position])
            }
    return len(lines) in positions


PAGE_VARIABLES = {"__name__": "__main__"}


def run_python(code, folder):
    """Run a block in the page's own interpreter. Return its status, stdout and stderr."""
    os.chdir(folder)
    status, out, err = 0, io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            exec(code, PAGE_VARIABLES)
        except Exception:
            traceback.print_exc()
            status = 1
    return status, out.getvalue(), err.getvalue()


class Reader(contextlib.ExitStack):
    """Runs one page's examples in a folder, and then stops what they started."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.port = None
        spawn = multiprocessing.get_context("spawn")
        self.interpreter = self.enter_context(ProcessPoolExecutor(1, mp_context=spawn))

    def run(self, example):
        code = example.code.replace("\\\n", "") if example.language != "python" else example.code
        if re.search(r"(localhost|127\.0\.0\.1):8000", code):
            assert self.port, f"no server was started for:\n{code}"
            code = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{self.port}", code)
        if example.language == "python":
            return self.interpreter.submit(run_python, code, self.folder).result()
        before, _, last_line = code.rstrip().rpartition("\n")
        if last_line.startswith("factorloom serve "):
            return self.serve(before, last_line.partition(" #")[0])
        done = subprocess.run(
            ["bash", "-ec", code], cwd=self.folder, capture_output=True, text=True
        )
        return done.returncode, done.stdout, done.stderr

    def serve(self, preparation, command):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        log = self.folder / "server.log"
        script = f"{preparation}\nexec {command} --port {self.port} >{log.name} 2>&1"
        server = self.enter_context(subprocess.Popen(["bash", "-ec", script], cwd=self.folder))
        self.callback(server.terminate)
        deadline = time.monotonic() + SERVER_START_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return 0, "", log.read_text()
            time.sleep(0.1)
        return 1, "", log.read_text() if log.exists() else ""


@pytest.fixture(scope="module")
def demo_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_simulated_files(folder)
    return folder


@pytest.fixture(scope="module")
def demo_models(tmp_path_factory):
    """The folder where the demo, or else the first page that needs one, leaves each model."""
    return tmp_path_factory.mktemp("models")


def needs_model(examples, name):
    """Return whether the examples use this file before they write it."""
    code = "\n".join(example.code for example in examples)
    first = re.search(rf"""(-o |--output |save\(["'])?(?<![-\w]){re.escape(name)}""", code)
    return first is not None and first[1] is None


@pytest.mark.slow
def test_the_demo_runs_and_says_that_it_is_simulated(cli, tmp_path, demo_models, monkeypatch):
    # The pages show what these models answer, and only a fit on one thread is repeatable.
    monkeypatch.setattr("factorloom._runtime.threads._available_cores", lambda: 1)
    out = cli("demo", "--out", tmp_path).out
    assert "simulated" in out.splitlines()[0]
    assert "factorloom poi fit checkins.csv" in out.partition("For your own")[2]
    assert {"clicks.html", "places.html"} <= {path.name for path in tmp_path.iterdir()}
    for name, command in DEMO_MODELS.items():
        assert f"$ factorloom {command} -o {name}" in out
        shutil.copy(tmp_path / name, demo_models)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page, text in PAGES.items() if examples_of(text)], ids=lambda page: page.name
)
def test_the_examples_print_what_is_shown(page, cli, demo_data, demo_models, tmp_path, monkeypatch):
    if page.stem == "spark" and not has_java():
        pytest.skip("Spark needs Java 17 or later, and there is none")
    examples = examples_of(PAGES[page])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copytree(demo_data, tmp_path, dirs_exist_ok=True)
    for name, command in DEMO_MODELS.items():
        if needs_model(examples, name):
            if not (demo_models / name).exists():
                with contextlib.chdir(demo_data):
                    cli(*command.split(), "--threads", 1, "-o", demo_models / name)
            shutil.copy(demo_models / name, tmp_path)

    faults = []
    with Reader(tmp_path) as reader:
        for example in examples:
            status, out, err = reader.run(example)
            shows_error = re.search(r"^error", example.shown, re.IGNORECASE | re.MULTILINE)
            is_as_shown = not example.shown or any(
                output_matches(example.shown, printed) for printed in (out, err + out)
            )
            if bool(status) != bool(shows_error) or not is_as_shown:
                faults.append(
                    f"{example.code}-- status {status}; the page shows:\n{example.shown}"
                    f"-- stderr:\n{err[-2000:]}-- stdout:\n{out[:4000]}"
                )
    if faults:
        pytest.fail("\n========\n".join(faults), pytrace=False)


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("user  score\nu7 0.80\nu8 12.5", True),
        ("...\nu8 ...", True),
        ("user score\n...\nu7 0.797\n...", True),
        ("user score\nu7 0.80", False),
        ("user score\nu7 0.70\n...", False),
        ("user score\nu9 0.80\n...", False),
        ("...\nu8 ...\n...\nu7 ...", False),
    ],
)
def test_shown_output_may_be_rounded_or_elided_but_not_wrong(shown, matches):
    assert output_matches(shown, "user score\nu7   0.79699\n\nu8 12.61\n") == matches


def test_a_block_is_run_unless_it_says_why_not():
    page = (
        "```sh\n# Not tested: it needs Docker.\ndocker ps\n```\n```text\nunchecked\n```\n"
        "```sh\n# A comment\necho 1\n```\nIt prints:\n```text\n1\n```\n"
        "```python\npass\n```\n## Formulas\n```text\ny = x\n```\n"
    )
    assert examples_of(page) == [
        Example("sh", "# A comment\necho 1\n", "1\n"),
        Example("python", "pass\n"),
    ]


def anchors_of(text):
    prose = re.sub(r"^```.*?^```", "", text, flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^-\w]", "", heading.lower().replace(" ", "-")) for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(PAGES.get(target, ""))):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    linked = {ROOT / name for name in re.findall(r"\]\(([^)#]+)", PAGES[readme])}
    assert set(PAGES) - linked == {readme}
