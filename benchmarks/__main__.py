"""Run benchmark suites, and write each one's results as JSON and Markdown, with one chart for them all."""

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
    return [
        module.name
        for module in pkgutil.iter_modules(suites.__path__)
        if not module.name.startswith("_")
    ]


def main(words: list[str] | None = None) -> None:
    arguments = _parse(words)
    options = Options(
        arguments.quick, tuple(filter(None, arguments.only.split(","))), arguments.rounds
    )
    ending = ("-quick" if options.quick else "") + ("-part" if options.only else "")
    arguments.out.mkdir(parents=True, exist_ok=True)
    comparisons: list[Comparison] = []
    for name in arguments.suites:
        path = arguments.out / f"{name}{ending}.json"
        if not arguments.redraw:
            path.write_text(json.dumps(_measure(name, options), indent=1))
        saved = json.loads(path.read_text())
        report = Report.from_json(saved)
        if not report.comparisons and not any(table.rows for table in report.tables):
            raise SystemExit(" ".join([f"Suite {name} measured nothing.", *report.notes]))
        path.with_suffix(".md").write_text(markdown(report), encoding="utf-8")
        print(f"## {name}, on {saved['machine']}\n\n{markdown(report)}")
        comparisons += report.comparisons
    if comparisons:
        caption = f"Medians on {saved['machine']}." + (" Quick mode." if options.quick else "")
        (arguments.out / f"chart{ending}.svg").write_text(
            chart(comparisons, caption), encoding="utf-8"
        )
    say(f"Results are in {arguments.out}")


def _parse(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=["speed"], metavar="SUITE", help=", ".join(suite_names())
    )
    parser.add_argument(
        "--quick", action="store_true", help="less data and fewer rounds: a check, not a result"
    )
    parser.add_argument(
        "--only", default="", metavar="A,B", help="the rows whose names begin so, such as ffm-epoch"
    )
    parser.add_argument(
        "--rounds", type=int, metavar="N", help="how many times each contender runs"
    )
    parser.add_argument(
        "--out", type=Path, default=RESULTS, metavar="DIR", help="default: .bench/results"
    )
    parser.add_argument(
        "--redraw", action="store_true", help="run nothing; make tables and chart from saved JSON"
    )
    arguments = parser.parse_args(words)
    if unknown := set(arguments.suites) - set(suite_names()):
        parser.error(
            f"no suite named {', '.join(sorted(unknown))}; choose from {', '.join(suite_names())}"
        )
    return arguments


def _measure(name: str, options: Options) -> dict[str, object]:
    started = time.perf_counter()
    report = importlib.import_module(f"{suites.__name__}.{name}").run(options)
    return {
        "machine": _machine(),
        "suite_seconds": round(time.perf_counter() - started),
        **report.to_json(),
    }


def _machine() -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    return f"{CORES} cores of {named[1] if named else platform.machine()}"


if __name__ == "__main__":
    main()
