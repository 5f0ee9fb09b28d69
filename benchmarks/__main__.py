"""Run benchmark suites. Each one's results are written as JSON and Markdown, with one chart."""

import argparse
import importlib
import json
import pkgutil
import platform
import re
import time
from pathlib import Path

from benchmarks import suites
from benchmarks.chart import chart
from benchmarks.folders import RESULTS
from benchmarks.markdown import markdown
from benchmarks.processes import CORES, say
from benchmarks.results import Comparison, Options, Report


def suite_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(suites.__path__)]


def main(words: list[str] | None = None) -> None:
    arguments = _parse(words)
    options = Options(
        quick=arguments.quick,
        only=tuple(name for name in arguments.only.split(",") if name),
        rounds=arguments.rounds,
        time_limit=arguments.time_limit,
    )
    suffix = ("-quick" if options.quick else "") + ("-part" if options.only else "")
    arguments.out.mkdir(parents=True, exist_ok=True)
    comparisons: list[Comparison] = []
    for name in arguments.suites:
        path = arguments.out / f"{name}{suffix}.json"
        if not arguments.redraw:
            path.write_text(json.dumps(_run_suite(name, options), indent=1))
        saved = json.loads(path.read_text())
        report = Report.from_json(saved)
        if not report.comparisons and not any(table.rows for table in report.tables):
            raise SystemExit(" ".join([f"Suite {name} measured nothing.", *report.notes]))
        path.with_suffix(".md").write_text(markdown(report), encoding="utf-8")
        print(f"## {name}, on {saved['machine']}\n\n{markdown(report)}")
        comparisons += report.comparisons
    if comparisons:
        caption = f"Medians on {saved['machine']}."
        if options.quick:
            caption += " Quick mode."
        svg = chart(comparisons, caption)
        (arguments.out / f"chart{suffix}.svg").write_text(svg, encoding="utf-8")
    say(f"Results are in {arguments.out}")


def _parse(words: list[str] | None) -> argparse.Namespace:
    choices = ", ".join(suite_names())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", default=["speed"], metavar="SUITE", help=choices)
    add("--quick", action="store_true", help="less data and fewer rounds: a check, not a result")
    add("--only", default="", metavar="A,B", help="the parts whose names begin so, such as ffm")
    add("--rounds", type=int, metavar="N", help="how many times each contender runs")
    add(
        "--time-limit",
        type=float,
        default=Options.time_limit,
        metavar="N",
        help="in sequences, stop SASRec at N times our fit's time (default: %(default)g)",
    )
    add("--out", type=Path, default=RESULTS, metavar="DIR", help="default: .bench/results")
    add("--redraw", action="store_true", help="run nothing; make tables and chart from saved JSON")
    arguments = parser.parse_args(words)
    unknown = sorted(set(arguments.suites) - set(suite_names()))
    if unknown:
        parser.error(f"no suite named {', '.join(unknown)}; choose from {choices}")
    return arguments


def _run_suite(name: str, options: Options) -> dict[str, object]:
    started = time.perf_counter()
    report = importlib.import_module(f"{suites.__name__}.{name}").run(options)
    seconds = round(time.perf_counter() - started)
    return {"machine": _describe_machine(), "suite_seconds": seconds, **report.to_json()}


def _describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{CORES} cores of {name[1] if name else platform.machine()}"


if __name__ == "__main__":
    main()
