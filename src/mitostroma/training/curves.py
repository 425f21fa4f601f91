"""Learning curves, saved beside the model as a table and a picture."""

from itertools import cycle
from pathlib import Path

from PIL import Image

from mitostroma.files import atomic_path
from mitostroma.inputs.tables import write_csv
from mitostroma.report.plots import COLORS, Plot, Series

ACROSS = 4  # plots in a row

Reading = tuple[int, str, float]  # step, measure, value
Curves = dict[str, list[Reading]]  # by stage


def save_curves(curves: Curves, folder: Path) -> None:
    if not curves:
        return
    columns = ["stage", "step", "measure", "value"]
    rows = ((stage, *reading) for stage in curves for reading in curves[stage])
    write_csv(folder / "curves.csv", columns, (dict(zip(columns, row, strict=True)) for row in rows))
    panels = [_plot(stage, readings).picture() for stage, readings in curves.items()]
    width, height = max(panel.size for panel in panels)
    sheet = Image.new("RGB", (width * min(len(panels), ACROSS), height * -(-len(panels) // ACROSS)), "white")
    for at, panel in enumerate(panels):
        sheet.paste(panel, (at % ACROSS * width, at // ACROSS * height))
    with atomic_path(folder / "curves.png") as scratch:
        sheet.save(scratch)


def _plot(stage: str, readings: list[Reading]) -> Plot:
    series = []
    for measure, color in zip(dict.fromkeys(name for _, name, _ in readings), cycle(COLORS)):
        points = [(step, value) for step, name, value in readings if name == measure]
        series += [Series("line", points, color, measure), Series("dots", points, color)]
    return Plot(series, "Step", stage)
