"""A result: which input, how it was analyzed, and every figure. `None` means not measured, never 0."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import shapely
from pydantic import Field

from mitostroma.errors import InputError
from mitostroma.models.card import Task
from mitostroma.strict import Strict

if TYPE_CHECKING:
    from mitostroma.models.folder import Model
    from mitostroma.slides import Slide

FORMAT_VERSION = 1


class Settings(Strict):
    only: Literal["tissue", "mitosis"] | None = None
    hotspot_area_mm2: float = Field(2.0, gt=0)
    bed_gap_um: float = Field(500.0, ge=0)
    bed_min_island_mm2: float = Field(0.1, ge=0)


class Source(Strict):
    """An input. `path`, `roi` and `region` are the key of its folder."""

    path: Path  # absolute
    roi: Path | None = None  # the annotation file, absolute
    region: str | None = None  # one region of that file, or one core of a microarray
    is_microarray_core: bool = False
    case: str | None = None
    specimen: str | None = None
    extra: dict[str, str] = Field(default_factory=dict)  # the list's other columns

    @property
    def slide(self) -> str:
        """The name that tables and pages show."""
        return f"{self.path.name} [{self.region}]" if self.region else self.path.name


class ModelRecord(Strict):
    name: str
    task: Task
    method: str
    sha256: str
    threshold: float | None = None
    false_positives_per_mm2: float | None = None


class Provenance(Strict):
    """All that the figures depend on: a stored result with an equal provenance need not be computed again."""

    program_version: str
    slide_fingerprint: str
    width_px: int
    height_px: int
    mpp: float
    mpp_source: str
    models: list[ModelRecord]
    settings: Settings
    shapes_sha256: str | None = None  # of the user's region and exclusions


class Figures(Strict):
    tissue_mm2: float | None = None
    excluded_mm2: float | None = None
    bed_source: str | None = None
    tumor_bed_mm2: float | None = None
    epithelium_mm2: float | None = None
    stroma_mm2: float | None = None
    stroma_percent: float | None = None
    field_stroma_percent: float | None = None
    mitoses: int | None = None
    mitoses_per_mm2: float | None = None
    hotspot_count: int | None = None
    hotspot_mm2: float | None = None
    mitotic_score: int | None = None
    mitotic_score_low: int | None = None
    patch_class: str | None = None
    patch_score: float | None = None


UNITS = {
    "tissue_mm2": "mm²",
    "excluded_mm2": "mm²",
    "tumor_bed_mm2": "mm²",
    "epithelium_mm2": "mm²",
    "stroma_mm2": "mm²",
    "stroma_percent": "%",
    "field_stroma_percent": "%",
    "mitoses": "count",
    "mitoses_per_mm2": "1/mm²",
    "hotspot_count": "count",
    "hotspot_mm2": "mm²",
    "mitotic_score": "Nottingham points, 1 to 3",
    "mitotic_score_low": "Nottingham points, 1 to 3",
    "patch_score": "unitless",
    "mpp": "µm/px",
}


class ReviewedFigures(Strict):
    """What stands under a sign-off that has not lapsed."""

    reviewer: str | None = None
    reviewed_hotspot_count: int | None = None
    reviewed_mitotic_score: int | None = None
    reviewed_stroma_percent: float | None = None
    tubules: int | None = None
    pleomorphism: int | None = None
    grade: int | None = None
    # What pooling by case needs. An image too small for a hot spot is reviewed as a whole.
    reviewed_field_mitoses: int | None = None
    reviewed_field_mm2: float | None = None
    reviewed_epithelium_mm2: float | None = None
    reviewed_stroma_mm2: float | None = None
    review_notes: tuple[str, ...] = ()


class Result(ReviewedFigures, Figures, Source):
    """One row of `summary.csv`, with the columns as attributes."""

    status: Literal["ok", "failed"]
    error: str | None = None
    notes: tuple[str, ...] = ()
    folder: Path
    provenance: Provenance | None = None  # None where the input failed
    region_wkt_um: str | None = None  # the user's region, by which a case's overlapping results are found
    overview_bounds_um: tuple[float, float, float, float] | None = None  # left, top, right, bottom
    findings_sha256: str | None = None

    @property
    def run(self) -> Provenance:
        """The provenance of a result that is known to have succeeded."""
        if self.provenance is None:
            raise InputError(f"{self.folder} holds no analysis of {self.slide}. Analyze the slide again.")
        return self.provenance

    @property
    def mpp(self) -> float | None:
        return self.provenance.mpp if self.provenance else None

    @property
    def models(self) -> str:
        """Each model's name with the start of its hash."""
        records = self.provenance.models if self.provenance else []
        return "; ".join(f"{record.name}@{record.sha256[:8]}" for record in records)

    @property
    def score_range(self) -> str | None:
        """The automatic score, with its range where false positives may have raised it: "3 (1–3)"."""
        score, low = self.mitotic_score, self.mitotic_score_low
        if score is None:
            return None
        return str(score) if low in (None, score) else f"{score} ({low}–{score})"

    @property
    def source(self) -> Source:
        return Source(**{name: getattr(self, name) for name in Source.model_fields})


def describe_run(
    slide: "Slide",
    models: Iterable["Model"],
    settings: Settings,
    *,
    region_um: shapely.Geometry | None = None,
    exclusions_um: shapely.Geometry | None = None,
) -> Provenance:
    shapes = [None if shape is None else shape.wkb_hex for shape in (region_um, exclusions_um)]
    return Provenance(
        program_version=version("mitostroma"),
        slide_fingerprint=slide.fingerprint,
        width_px=slide.width_px,
        height_px=slide.height_px,
        mpp=slide.mpp,
        mpp_source=slide.mpp_source,
        models=[
            ModelRecord(
                name=model.card.name,
                task=model.card.task,
                method=model.card.method,
                sha256=model.sha256,
                threshold=model.card.threshold,
                false_positives_per_mm2=model.card.false_positives_per_mm2,
            )
            for model in models
        ],
        settings=settings,
        shapes_sha256=hashlib.sha256(repr(shapes).encode()).hexdigest() if any(shapes) else None,
    )
