"""A comparison's results, as tables and as JSON."""

import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypeAlias

from rich import box
from rich.console import Console
from rich.table import Table

from bench.comparison import FASTEST, Row, mean_ratios, ratios
from bench.engines import ENGINES
from bench.peak import Peak

GROUPS: dict[str, Callable[[Row], bool]] = {
    "quantised": lambda row: row.quantized,
    "float": lambda row: not row.quantized,
    "all": lambda row: True,
}
LONGEST_REASON = 240
WIDTH = 200  # Tables are never squeezed to fit a terminal.


# Cells by heading, for each line by its label. An absent figure has no cell.
Lines: TypeAlias = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str = "ms"
    factor: float = 1e3
    best: str | None = FASTEST  # None where a ratio would mean nothing


MEASURES = {
    "latency": Measure("Median time of a run"),
    "first_result": Measure("From file to first result"),
    "memory": Measure("Peak memory above the idle process", "MiB", 2**-20, "leanest"),
    "spaced": Measure("Median time of a run after a 30 ms gap"),
    "burnt": Measure("Processor time that idle threads burn in a 30 ms gap", best=None),
    "crowded": Measure("Mean time of a run beside busy processes"),
}


@dataclass
class Report:
    title: str
    versions: dict[str, str]
    peaks: dict[int, Peak]  # by thread count
    rows: list[Row] = field(default_factory=list)

    def rows_at(self, threads: int) -> list[Row]:
        return [row for row in self.rows if row.threads == threads]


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


def _means(rows: list[Row], measure: str) -> dict[str, dict[str, float]]:
    return {
        group: mean_ratios([getattr(row, measure) for row in rows if belongs(row)])
        for group, belongs in GROUPS.items()
    }


def _shares_of_peak(row: Row) -> dict[str, float]:
    shares = {name: row.floor / time for name, time in row.latency.items() if row.floor}
    peers = [share for name, share in shares.items() if name != "ulna"]
    return shares | ({FASTEST: max(peers)} if peers else {})


def _ratio_cells(found: Mapping[str, float], measure: Measure) -> dict[str, str]:
    return {
        f"{measure.best if peer == FASTEST else peer} over ulna": f"{ratio:.2f}"
        for peer, ratio in found.items()
        if measure.best
    }


def _cells(row: Row, name: str) -> dict[str, str]:
    measure, figures = MEASURES[name], getattr(row, name)
    cells = {
        f"{engine} {measure.unit}": f"{float(f'{figure * measure.factor:.3g}'):g}"
        for engine, figure in figures.items()
        if engine == "ulna" or not measure.best or "ulna" not in figures
    }
    cells |= _ratio_cells(ratios(figures), measure)
    if "ulna" not in figures or "ulna" not in row.latency:
        return cells
    if name in ("spaced", "crowded"):
        cells["ulna over undisturbed"] = f"{figures['ulna'] / row.latency['ulna']:.2f}"
    if name == "latency" and row.copy:
        cells["ulna over memcpy"] = f"{figures['ulna'] / row.copy:.2f}"
    if name == "latency":
        shares = _shares_of_peak(row)
        cells |= {
            f"{x} % of peak": f"{100 * shares[x]:.0f}" for x in ("ulna", FASTEST) if x in shares
        }
    return cells


def lines(rows: list[Row], name: str) -> Lines:
    """One measure of the models at one thread count, and then its geometric means."""
    found = {printable(row.model): _cells(row, name) for row in rows}
    for group, means in _means(rows, name).items():
        found[f"geometric mean, {group}"] = _ratio_cells(means, MEASURES[name])
    return {label: cells for label, cells in found.items() if cells}


def headings(all_cells: Iterable[Mapping[str, str]]) -> list[str]:
    """Figures, then the peers' ratios, then the rest."""
    order = [f"{engine} {unit}" for engine in ["ulna", *ENGINES] for unit in ("ms", "MiB")]
    order += [f"{peer} over ulna" for peer in [*ENGINES, FASTEST, "leanest"]]
    used = dict.fromkeys(heading for cells in all_cells for heading in cells)
    return [heading for heading in dict.fromkeys([*order, *used]) if heading in used]


def _measure_table(title: str, found: Lines) -> Table:
    columns = headings(found.values())
    made = table(title, ["model"], [heading.replace(" ", "\n", 1) for heading in columns])
    for label, cells in found.items():
        made.add_row(label, *(cells.get(heading, "-") for heading in columns))
    return made


def _brief(reason: str) -> str:
    """Peers put the cause last, after their own source lines. The JSON has it all."""
    return reason if len(reason) <= LONGEST_REASON else f"...{reason[-LONGEST_REASON:]}"


def describe_versions(report: Report) -> str:
    return ", ".join(f"{name} {number}" for name, number in report.versions.items())


def describe_peak(threads: int, peak: Peak) -> str:
    return (
        f"Peak of {threads} thread(s) with {peak.instruction_set}: "
        f"{2e-9 * peak.fp32:.0f} GFLOP/s in fp32, {2e-9 * peak.int8:.0f} Gop/s in int8"
    )


def print_report(report: Report) -> None:
    output = console()
    output.print(f"{printable(report.title)}: {describe_versions(report)}")
    for threads, peak in report.peaks.items():
        output.print(f"\n{describe_peak(threads, peak)}\n")
        for name, measure in MEASURES.items():
            if found := lines(report.rows_at(threads), name):
                output.print(_measure_table(f"{measure.title}, {threads} thread(s)", found))
    for row in report.rows:
        notes = [f"{name} is left out: {_brief(why)}" for name, why in row.left_out.items()]
        if "ulna" in row.latency and not row.checked:
            notes.append("no peer confirms the result")
        for note in notes:
            output.out(printable(f"{row.model}, {row.threads} thread(s): {note}"))


def as_json(report: Report) -> dict[str, Any]:
    """Times are in seconds, memory in bytes, and peaks in multiply-adds a second."""
    return asdict(report) | {
        "machine": platform.machine(),
        "rows": [
            asdict(row) | {"speed_up": ratios(row.latency), "share_of_peak": _shares_of_peak(row)}
            for row in report.rows
        ],
        "geometric_means": {
            threads: {
                name: _means(report.rows_at(threads), name)
                for name, measure in MEASURES.items()
                if measure.best
            }
            for threads in report.peaks
        },
    }


def from_json(data: Mapping[str, Any]) -> Report:
    peaks = {int(threads): Peak(**peak) for threads, peak in data["peaks"].items()}
    rows = [Row(**{each.name: row[each.name] for each in fields(Row)}) for row in data["rows"]]
    return Report(data["title"], data["versions"], peaks, rows)
