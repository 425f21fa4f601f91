"""The models that the comparison needs, each just what `mitostroma train` would make of its settings.

Models that differ only in their classifier share one network, and networks share their regions. Both are
computed once, as checkpoints that training then resumes from.
"""

import json
import shutil
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from rich.progress import Progress

from mitostroma.datasets import read_manifests
from mitostroma.errors import UsageError
from mitostroma.files import write_text
from mitostroma.models.folder import CARD_NAME, Model, load_model
from mitostroma.papers.xu.training import recipe
from mitostroma.papers.xu.training.learning import Lesson
from mitostroma.papers.xu.training.settings import XuSettings
from mitostroma.training import job
from mitostroma.training.job import XU_METHODS
from mitostroma.training.run import CHECKPOINTS, Deadline, Run

MODERN = tomllib.loads(Path(__file__).with_name("modern.toml").read_text(encoding="utf-8"))
OTHER_WINDOWS_PX = (30, 80, 120)
WINDOW_METHODS = ("dcnn-sw-smc", "dcnn-sw-svm")  # for Fig. 7, §4.6.4 names the first and §5.3 the second
PATCH_METHODS = ("dcnn-sw-smc", "dcnn-sw-svm", "lbp-sw-svm", "perception-sw-svm", "color-sw-svm")


@dataclass(frozen=True)
class Entry:
    data: str  # fields or patches
    method: str
    variant: str = "paper"
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.data}-{self.method}-{self.variant}"

    @property
    def title(self) -> str:
        return self.method if self.variant == "paper" else f"{self.method}, {self.variant}"

    @property
    def window_px(self) -> int | None:
        """Its place in Fig. 7, if it has one."""
        if self.data != "fields" or self.method not in WINDOW_METHODS or self.variant == "modern":
            return None
        return self.settings.get("size_px", recipe.WINDOW_PX)


ENTRIES = [
    *(Entry("fields", method) for method in XU_METHODS),
    *(Entry("fields", f"dcnn-{regions}-smc", "modern", MODERN) for regions in ("sw", "slic", "ncut")),
    *(Entry("patches", method) for method in PATCH_METHODS),
    Entry("patches", "dcnn-sw-smc", "modern", MODERN),
    *(
        Entry("fields", method, f"{size}px", {"size_px": size})
        for size in OTHER_WINDOWS_PX
        for method in WINDOW_METHODS
    ),
]


def trained(entry: Entry, manifest: Path, out: Path, changes: dict[str, Any]) -> Model:
    """Return the entry's model, and train it unless an earlier run has."""
    values = entry.settings | changes
    folder, settings_file = out / "models" / entry.name, out / "settings" / f"{entry.name}.toml"
    text = "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())
    if settings_file.exists() and settings_file.read_text(encoding="utf-8") != text:
        raise UsageError(f"{out} holds a comparison with other settings. Choose another -o.")
    if (folder / CARD_NAME).exists():
        return load_model(folder)
    print(f"Training {entry.name}", flush=True)
    settings_file.parent.mkdir(parents=True, exist_ok=True)
    write_text(settings_file, text)
    if entry.method.startswith("dcnn"):
        shared = _train_network(entry, XuSettings(**values), manifest, out)
        shutil.copytree(shared, folder / CHECKPOINTS, dirs_exist_ok=True)
        (folder / CHECKPOINTS / "run").touch()  # marks an unfinished run
    return job.train(entry.method, [manifest], folder, settings_file=settings_file)


def _train_network(entry: Entry, settings: XuSettings, manifest: Path, out: Path) -> Path:
    """Return a folder with the checkpoints of the regions and the finished network."""
    regions = f"{entry.data}-{entry.method.split('-')[1]}"
    samples = [sample for sample in read_manifests([manifest]) if sample.split != "test"]
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    work = out / "work" / f"{regions}-{entry.variant}"
    run = Run(entry.method, samples, work, 0, None, device, Deadline(), Progress(disable=True))
    run.scratch.mkdir(parents=True, exist_ok=True)
    if entry.variant == "modern":
        for path in (out / "work" / f"{regions}-paper" / CHECKPOINTS).glob("*-regions.npz"):
            shutil.copy(path, run.scratch)
    _, examples, val = recipe.prepare(run, settings)
    Lesson(run, settings, examples, val).train_network()
    return run.scratch
