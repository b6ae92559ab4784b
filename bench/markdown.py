"""Prints the results of `python -m bench --json` as Markdown tables.

Runs with the same folder and settings share a section. Where two hold the same model, measure and
thread count, the later one's whole line is shown, so that each ratio comes from a single run.
"""

import argparse
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.report import (
    MEASURES,
    Lines,
    Report,
    describe_peak,
    describe_versions,
    from_json,
    headings,
    lines,
    printable,
)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#!])", r"\\\1", text)


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table(by_threads: list[Lines]) -> str:
    columns = headings(cells for found in by_threads for cells in found.values())
    text = [_line(["model", *columns]), "|---" * (len(columns) + 1) + "|"]
    labels = dict.fromkeys(label for found in by_threads for label in found)
    for label in sorted(labels, key=lambda label: label.startswith("geometric mean")):
        figures = ([found.get(label, {}).get(x, "-") for found in by_threads] for x in columns)
        cells = (" / ".join(each) if set(each) != {"-"} else "-" for each in figures)
        text.append(_line([_escaped(label), *cells]))
    return "\n".join(text)


def _section(reports: list[Report]) -> Iterator[str]:
    peaks = dict(sorted({k: v for report in reports for k, v in report.peaks.items()}.items()))
    yield f"## {_escaped(printable(reports[0].title))}"
    yield from dict.fromkeys(f"{describe_versions(report)}." for report in reports)
    yield "\n".join(f"{describe_peak(threads, peak)}." for threads, peak in peaks.items())
    for name, measure in MEASURES.items():
        by_threads = {}
        for threads in peaks:
            rows = (row for report in reports for row in report.rows_at(threads))
            if latest := {row.model: row for row in rows if getattr(row, name)}:
                by_threads[threads] = lines(list(latest.values()), name)
        if by_threads:
            yield f"### {measure.title}, {' / '.join(map(str, by_threads))} thread(s)"
            yield _table(list(by_threads.values()))


def as_markdown(reports: Iterable[Report]) -> str:
    by_title: dict[str, list[Report]] = {}
    for report in reports:
        by_title.setdefault(report.title, []).append(report)
    return "\n\n".join(part for same in by_title.values() for part in _section(same))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.markdown", description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    reports = []
    for path in parser.parse_args().files:
        try:
            reports.append(from_json(json.loads(path.read_text())))
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{path} holds no results of `python -m bench --json`: {error!r}")
    print(as_markdown(reports))


if __name__ == "__main__":
    main()
