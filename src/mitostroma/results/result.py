"""A result: which input, how it was analyzed, and every measurement."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, StringConstraints

from mitostroma.errors import InputError
from mitostroma.measure.columns import MEASUREMENTS, REVIEWED, Measurements, Reason
from mitostroma.measure.layout import Settings
from mitostroma.measure.notes import OUTDATED_BY_REVIEW
from mitostroma.models.card import Task
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.review.signatures import Reviewed, reason_after
from mitostroma.strict import Strict
from mitostroma.survey.facts import Facts

if TYPE_CHECKING:
    from mitostroma.report.notebook import Shown

_IN_REPR = ("slide", "case", "status", "reason", "stroma_percent", "til_percent", "mitotic_score")
Hex = Annotated[str, StringConstraints(pattern="^[0-9a-f]+$")]  # safe as a file's name


class InputPart(Strict):
    """An input, or one part of it."""

    path: Path  # absolute: where the slide was last seen
    fingerprint: Hex | None = None  # of its files' content, where that is known
    pixels: Hex | None = None  # a hash of the scan alone, which outlasts the removal of a label
    scene: str | None = None
    roi: Path | None = None  # the annotation file, absolute
    roi_classes: tuple[str, ...] = ()
    region: str | None = None  # one region of that file, or one core of a microarray
    is_microarray_core: bool = False
    tma_map: Path | None = None
    case: str | None = None
    specimen: str | None = None
    extra: dict[str, str] = Field(default_factory=dict)  # the list's other columns

    @property
    def slide(self) -> str:
        """The name that tables and pages show."""
        part = ", ".join(filter(None, [self.scene, self.region]))
        return f"{self.path.name} [{part}]" if part else self.path.name

    @property
    def content(self) -> str | Path:
        """Equal for all copies of a slide."""
        return self.pixels or self.fingerprint or self.path

    @property
    def core(self) -> str | None:
        return self.region if self.is_microarray_core else None

    @property
    def source(self) -> "InputPart":
        return InputPart(**{name: getattr(self, name) for name in InputPart.model_fields})


class ModelRecord(Strict):
    name: str
    task: Task
    method: str
    sha256: str
    threshold: float | None = None
    false_positives_per_mm2: float | None = None
    recall: float | None = None


class Provenance(Strict):
    """With the slide's content, all that a result depends on: an equal one need not be computed again."""

    program_version: str
    width_px: int
    height_px: int
    mpp: float
    mpp_source: str
    models: list[ModelRecord]
    settings: Settings
    shapes_sha256: str | None = None  # of the region and the exclusions

    @property
    def detector_errors(self) -> DetectorErrors | None:
        detector = next((model for model in self.models if model.task == "mitosis"), None)
        return DetectorErrors.stated(detector.false_positives_per_mm2, detector.recall) if detector else None


class Settled(Strict):
    """What an analysis of format 1 or 2 carries, so that it reads as it did then."""

    analysis_id: Hex
    bed_gap_um: float
    dated_fingerprint: str | None = None


class Result(Measurements, InputPart):
    """One row of `summary.csv`, with the columns as attributes."""

    status: Literal["ok", "failed", "skipped", "pending"]
    reason: Reason | None = None
    error: str | None = None  # of the latest run, also where the measurements of an earlier one stand
    notes: tuple[str, ...] = ()
    provenance: Provenance | None = None  # None unless the status is ok
    device: str | None = None
    facts: Facts = Facts()
    region_wkt_um: str | None = None  # the user's region or the core, by which its results are matched
    overview_bounds_um: tuple[float, float, float, float] | None = None  # left, top, right, bottom
    findings_sha256: str | None = None
    has_unreadable_pixels: bool = False
    detector_folder: Path | None = None  # unless it is the bundled one: the viewer may have to run it
    settled: Settled | None = None
    # Not in `result.json`:
    folder: Path
    kept_in: Path | None = None  # for an earlier analysis that a reader has signed
    review: Reviewed = Reviewed()

    def __getattr__(self, name: str) -> Any:
        """The reviewed columns, such as `reviewed_mitotic_score` and `grade`, and those of the list."""
        if name in REVIEWED:
            signed = self.review.signed.get(MEASUREMENTS[REVIEWED[name]].part)
            return signed and getattr(signed, REVIEWED[name])
        if name in ("reviewer", "tubules", "pleomorphism", "grade"):
            return getattr(self.review, name)
        if name == "review_state":
            return self.review.review_state if self.status == "ok" else None
        listed = vars(self).get("extra", {})  # a copy that is being made has no fields yet
        if name in listed or name.removeprefix("list_") in listed:
            return listed[name if name in listed else name.removeprefix("list_")]
        raise AttributeError(
            f"a result has no {name!r}. Its list's columns are: {', '.join(listed) or 'none'}"
        )

    def __getitem__(self, column: str) -> Any:
        """A column by its name in `summary.csv`, which may hold spaces."""
        try:
            return getattr(self, column)
        except AttributeError as error:
            raise KeyError(str(error)) from None

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [(name, self[name]) for name in _IN_REPR if self[name] is not None]

    def _repr_html_(self) -> str:
        return self._shown().html()

    def overlay(self) -> Image.Image:
        """Return the slide's overview with the translucent tissue map, the outlines and the mitoses."""
        return self._shown().overlay()

    def tissue_map(self) -> NDArray[np.uint8]:
        """Return the whole slide at 4 µm/px: 0 glass or not analyzed, 1 epithelium, 2 stroma, 3 other."""
        labels = self._shown().findings.labels
        return labels.read(labels.extent)

    def mitosis_table(self) -> dict[str, NDArray[Any]]:
        """Return `x` and `y` in full-resolution pixels, `confidence` and `in_hotspot` of those detected."""
        return self._shown().mitosis_table()

    def cell_table(self) -> dict[str, NDArray[Any]]:
        """Return `x` and `y` in full-resolution pixels and `class`, for each nucleus in analyzed tissue."""
        return self._shown().cell_table()

    def _shown(self) -> "Shown":
        from mitostroma.report.notebook import Shown

        return Shown(self)

    @property
    def run(self) -> Provenance:
        """The provenance of a result that is known to have succeeded."""
        if self.provenance is None:
            raise InputError(f"{self.folder} holds no analysis of {self.slide}. Analyze the slide again.")
        return self.provenance

    @property
    def analysis_id(self) -> str:
        """Changes whenever a reader would be shown something else."""
        if self.settled:
            return self.settled.analysis_id
        shown = f"{self.findings_sha256} {self.run.settings.model_dump_json(exclude_none=True)}"
        return hashlib.sha256(shown.encode()).hexdigest()[:16]

    @property
    def files(self) -> Path:
        """Where this analysis has its findings and pictures."""
        return self.kept_in or self.folder

    @property
    def measurements(self) -> Measurements:
        return Measurements.model_construct(**{name: getattr(self, name) for name in MEASUREMENTS})

    @property
    def reviewed_reason(self) -> Reason | None:
        """What the tables give as `reason`: the reader has the last word."""
        review = self.review
        if review.signed and not review.has_tumor:
            return "no_invasive"
        return review.verdict or reason_after(self.reason, review.signed)

    @property
    def reviewed_notes(self) -> tuple[str, ...]:
        """What the tables give as `notes`. A sign-off brings its own about the bed."""
        kept = (note for note in self.notes if not (self.reviewer and OUTDATED_BY_REVIEW.search(note)))
        return tuple(dict.fromkeys([*kept, *self.review.notes]))

    @property
    def mpp(self) -> float | None:
        return self.provenance.mpp if self.provenance else None

    @property
    def models(self) -> str:
        """Each model's name with the start of its hash."""
        records = self.provenance.models if self.provenance else []
        return "; ".join(f"{record.name}@{record.sha256[:8]}" for record in records)
