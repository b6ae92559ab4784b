"""A comparison's results, as tables and as JSON."""

import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from bench.comparison import FASTEST, Row, mean_ratios, ratios
from bench.peak import Peak

GROUPS: dict[str, Callable[[Row], bool]] = {
    "quantised": lambda row: row.quantized,
    "float": lambda row: not row.quantized,
    "all": lambda row: True,
}
MEASURES = {"latency": "Median time of a run", "first_result": "From file to first result"}
LONGEST_REASON = 240
WIDTH = 200  # Tables are never squeezed to fit a terminal.


def console() -> Console:
    """Names from files and models are shown as they are, never read as markup."""
    return Console(markup=False, emoji=False, highlight=False, width=WIDTH)


def table(title: str, names: Iterable[str], numbers: Iterable[str]) -> Table:
    made = Table(*names, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in numbers:
        made.add_column(heading, justify="right")
    return made


def printable(text: str) -> str:
    return repr(text)[1:-1] if not text.isprintable() else text


def _cells(values: Mapping[str, float], keys: Iterable[str], factor: float, form: str) -> list[str]:
    return [format(values[key] * factor, form) if key in values else "-" for key in keys]


def _means(rows: list[Row], measure: str) -> dict[str, dict[str, float]]:
    return {
        group: mean_ratios([getattr(row, measure) for row in rows if belongs(row)])
        for group, belongs in GROUPS.items()
    }


def _shares_of_peak(row: Row) -> dict[str, float]:
    shares = {name: row.floor / time for name, time in row.latency.items() if row.floor}
    peers = [share for name, share in shares.items() if name != "ulna"]
    return shares | ({FASTEST: max(peers)} if peers else {})


def _measure_table(rows: list[Row], peers: list[str], measure: str) -> Table:
    timed, against = ["ulna", *peers], [*peers, FASTEST]
    sharing = ["ulna", FASTEST] if measure == "latency" else []
    made = table(
        f"{MEASURES[measure]}, {rows[0].threads} thread(s)",
        ["model"],
        [f"{name}\nms" for name in timed]
        + [f"speed-up on\n{name}" for name in against]
        + [f"{name}\n% of peak" for name in sharing],
    )
    for row in rows:
        times = getattr(row, measure)
        made.add_row(
            printable(row.model),
            *_cells(times, timed, 1e3, ".4f"),
            *_cells(ratios(times), against, 1, ".2f"),
            *_cells(_shares_of_peak(row), sharing, 100, ".0f"),
        )
    made.add_section()
    for group, means in _means(rows, measure).items():
        made.add_row(
            f"geometric mean, {group}", *[""] * len(timed), *_cells(means, against, 1, ".2f")
        )
    return made


def _brief(reason: str) -> str:
    """Peers put the cause last, after their own source lines. The JSON has it all."""
    return reason if len(reason) <= LONGEST_REASON else f"...{reason[-LONGEST_REASON:]}"


def print_tables(rows: list[Row], peaks: Mapping[int, Peak], engines: Mapping[str, str]) -> None:
    """`engines` gives each one's version."""
    output = console()
    output.print(", ".join(f"{name} {number}" for name, number in engines.items()))
    peers = [
        name for name in engines if any(name in row.latency for row in rows) and name != "ulna"
    ]
    for threads, peak in peaks.items():
        output.print(
            f"\nPeak of {threads} thread(s) with {peak.instruction_set}: "
            f"{2e-9 * peak.fp32:.0f} GFLOP/s in fp32, {2e-9 * peak.int8:.0f} Gop/s in int8\n"
        )
        for measure in MEASURES:
            chosen = [row for row in rows if row.threads == threads]
            output.print(_measure_table(chosen, peers, measure))
    for row in rows:
        notes = [f"{name} is left out: {_brief(why)}" for name, why in row.left_out.items()]
        if "ulna" in row.latency and not row.checked:
            notes.append("no peer confirms the result")
        for note in notes:
            output.out(printable(f"{row.model}, {row.threads} thread(s): {note}"))


def as_json(
    rows: list[Row], peaks: Mapping[int, Peak], engines: Mapping[str, str]
) -> dict[str, Any]:
    """Times are in seconds, and peaks in multiply-adds a second."""
    return {
        "machine": platform.machine(),
        "versions": dict(engines),
        "peaks": {threads: asdict(peak) for threads, peak in peaks.items()},
        "rows": [
            asdict(row) | {"speed_up": ratios(row.latency), "share_of_peak": _shares_of_peak(row)}
            for row in rows
        ],
        "geometric_means": {
            threads: {
                measure: _means([row for row in rows if row.threads == threads], measure)
                for measure in MEASURES
            }
            for threads in peaks
        },
    }
