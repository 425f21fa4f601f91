"""Learning curves, saved beside the model as a table and a picture."""

from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from mitostroma.files import atomic_path
from mitostroma.inputs.tables import write_csv

Reading = tuple[int, str, float]  # step, measure, value


@dataclass
class Curves:
    stages: dict[str, list[Reading]] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        stages = {stage: readings for stage, readings in self.stages.items() if readings}
        if not stages:
            return
        columns = ["stage", "step", "measure", "value"]
        rows = [
            dict(zip(columns, (stage, *reading), strict=True))
            for stage in stages
            for reading in stages[stage]
        ]
        write_csv(folder / "curves.csv", columns, rows)
        across = min(len(stages), 4)
        down = -(-len(stages) // across)
        figure = Figure(figsize=(4 * across, 3 * down), layout="constrained")
        for place, (stage, readings) in enumerate(stages.items(), 1):
            axes = figure.add_subplot(down, across, place, title=stage, xlabel="step")
            for measure in dict.fromkeys(name for _, name, _ in readings):
                points = [(step, value) for step, name, value in readings if name == measure]
                axes.plot(*zip(*points, strict=True), marker=".", label=measure)
            axes.legend()
        with atomic_path(folder / "curves.png") as scratch:
            figure.savefig(scratch, dpi=90)
