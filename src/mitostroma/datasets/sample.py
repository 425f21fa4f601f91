"""One row of a manifest."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mitostroma.geometry import PixelBox

Split = Literal["train", "val", "test"]


@dataclass(frozen=True)
class Sample:
    image: Path
    case: str
    cohort: str
    split: Split
    mpp: float
    mask: Path | None = None
    points: Path | None = None
    outlines: Path | None = None
    label: str | None = None
    extra: dict[str, str] = field(default_factory=dict, compare=False)  # the manifest's other columns
    cells: Path | None = None
    field_px: PixelBox | None = None  # the part of a whole slide that this stands for: see `fields_of`
