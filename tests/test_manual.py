"""The manual's `bash` and `python` examples run, page by page, among the demo's files; and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import factorloom as fl
from factorloom._cli.demo import write_simulated_files
from factorloom._cli.main import app
from factorloom.spark._session import has_java

ROOT = Path(__file__).parent.parent
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
EXAMPLE = re.compile(r"^```(bash|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page, text in PAGES.items() if EXAMPLE.search(text)],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path):
    if page.stem == "spark" and not has_java():
        pytest.skip("Spark needs Java 17 or later, and there is none")
    write_simulated_files(tmp_path)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    for language, code in EXAMPLE.findall(PAGES[page]):
        command = ["bash", "-ec", code] if language == "bash" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stderr[-3000:]}"


def test_links_lead_to_a_file_and_a_heading():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            assert not anchor or anchor in [
                re.sub(r"[^-\w]", "", heading.lower().replace(" ", "-")) for heading in headings
            ], anchor


def flags_of(command):
    yield from (
        flag for parameter in command.params for flag in parameter.opts[:1] if flag.startswith("-")
    )
    for inner in getattr(command, "commands", {}).values():
        yield from flags_of(inner)


def test_the_reference_has_every_flag_and_public_name():
    words = set(re.findall(r"[-\w]+", PAGES[ROOT / "docs/reference.md"]))
    assert {*flags_of(typer.main.get_command(app)), *fl.__all__} - words == set()


def test_each_name_of_the_evaluation_module_is_on_its_page():
    assert set(fl.evaluation.__all__) <= set(
        re.findall(r"`(\w+)", PAGES[ROOT / "docs/evaluation.md"])
    )


@pytest.mark.slow
def test_the_demo_runs_and_says_that_it_is_simulated(cli, tmp_path):
    out = cli("demo", "--out", tmp_path).out
    assert "simulated" in out.splitlines()[0]
    assert "factorloom poi fit checkins.csv" in out.partition("For your own")[2]
    assert {"ads.safetensors", "places.safetensors", "clicks.html", "places.html"} <= {
        path.name for path in tmp_path.iterdir()
    }
