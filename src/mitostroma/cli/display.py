"""What `analyze` shows: progress on standard error, and the closing table on standard output."""

import shlex
import threading
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Column, Table

from mitostroma.analysis import Progress
from mitostroma.inputs.entries import Input, Skipped
from mitostroma.results.output import array_picture
from mitostroma.results.result import InputPart, Result

ROWS_SHOWN = 20
MOST_RESULTS_WITH_NOTES = 3
LEAST_PIXELS_FOR_A_BAR = 8_000_000  # a smaller search is over before its bar can be read
NOT_MEASURED = "–"


def _console(*, stderr: bool = False) -> Console:
    """File names are text, never markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class Bars(Progress):
    """Bars with the time left on a terminal; in a log, a line for each result."""

    def __init__(self) -> None:
        self.reused = 0
        self._console = _console(stderr=True)
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("left"),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=600,
            disable=not self._console.is_terminal,
        )
        self.shown = nullcontext() if self._bars.disable else self._bars  # which would end a log with a gap
        self._overall = self._bars.add_task("Starting", total=None)
        self._searches: dict[Path, rich.progress.TaskID] = {}
        self._inputs = self._done = 0
        self._lock = threading.Lock()

    def planned(self, inputs: list[Input], skipped: list[Skipped]) -> None:
        super().planned(inputs, skipped)
        self._inputs = len(inputs)
        self._bars.update(self._overall, description=f"Inputs 0/{self._inputs}", total=self._inputs)

    def running_on(self, device: str, warning: str | None) -> None:
        self.notice(warning or f"Device: {device}")

    def notice(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def searched(self, source: InputPart, done: int, total: int) -> None:
        with self._lock:
            if (bar := self._searches.get(source.path)) is not None:
                self._bars.update(bar, completed=done)
                return
            if done:
                self.notice(f"Resuming {source.slide} at {done / total:.0%}")
            is_visible = total >= LEAST_PIXELS_FOR_A_BAR
            self._searches[source.path] = self._bars.add_task(
                source.slide, total=total, completed=done, visible=is_visible
            )
            if is_visible and self._inputs == 1:
                self._bars.update(self._overall, visible=False)

    def finished(self, result: Result, *, is_reused: bool) -> None:
        with self._lock:
            self.reused += is_reused
            if (bar := self._searches.pop(result.path, None)) is not None:
                self._bars.remove_task(bar)
        super().finished(result, is_reused=is_reused)
        if self._bars.disable and not (is_reused or result.error) and result.status == "ok":
            self.notice(f"Done: {result.slide}")

    def input_finished(self, entry: Input) -> None:
        with self._lock:
            self._done += 1
            self._bars.update(self._overall, description=f"Inputs {self._done}/{self._inputs}", advance=1)


def print_results(results: list[Result], out: Path, *, reused: int) -> None:
    console = _console()
    console.print(_table(results[:ROWS_SHOWN]))
    lines = [f"… and {len(results) - ROWS_SHOWN} more"] if len(results) > ROWS_SHOWN else []
    done = [result for result in results if result.status == "ok"]
    if len(results) <= MOST_RESULTS_WITH_NOTES:
        lines += [f"Note on {result.slide}: {note}" for result in done for note in result.notes]
    elif noted := sum(bool(result.notes) for result in done):
        lines.append(f"{noted} results have notes: see the summary.")
    up_to_date = f" ({reused} already up to date)" if reused else ""
    statuses = Counter(result.status for result in results)
    skipped = f", {statuses['skipped']} excluded or lost" if statuses["skipped"] else ""
    lines += [
        "",
        f"{len(done)} done{up_to_date}, {statuses['failed']} failed{skipped}. For research use only.",
    ]
    arrays = dict.fromkeys(array_picture(out, result) for result in done if result.core)
    lines += [f"Array:   {picture}" for picture in arrays]
    lines.append(f"Summary: {out / 'summary.csv'}")
    if done:
        report = done[0].folder / "report.html" if len(done) == 1 else out / "*" / "report.html"
        lines += [f"Report:  {report}", f"Review:  mitostroma view {shlex.quote(str(out))}"]
    console.print("\n".join(lines), soft_wrap=True)


def _table(results: list[Result]) -> Table:
    if any(result.patch_class for result in results):
        columns = {"Class": ("patch_class", ""), "Patch score": ("patch_score", ".3f")}
    else:
        columns = {
            "Bed mm²": ("tumor_bed_mm2", ".2f"),
            "Stroma %": ("stroma_percent", ".1f"),
            "Mitoses": ("mitoses", "d"),
            "Hot spot": ("hotspot_count", "d"),
            "Score": ("score_range", ""),
        }
    numbers = (Column(title, justify="right", no_wrap=True) for title in columns)
    table = Table(Column("Slide", overflow="fold"), *numbers, box=box.SIMPLE_HEAD, show_edge=False)
    for result in results:
        values = ((getattr(result, name), style) for name, style in columns.values())
        cells = [NOT_MEASURED if value is None else format(value, style) for value, style in values]
        table.add_row(result.slide, *(cells if result.status == "ok" else [result.status]))
    return table
