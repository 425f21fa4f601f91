"""Running a model on a labelled image, by the same code as `analyze`, and what it then says."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Lesion, Tissue
from mitostroma.datasets import LESIONS_OF_LABEL, LOOKALIKE, MITOSIS, TISSUE_OF_LABEL, Sample, read_mask
from mitostroma.engine.finder import find
from mitostroma.errors import InputError, ModelError
from mitostroma.geometry import Points
from mitostroma.measure.bed import area_mm2, cut_bed
from mitostroma.measure.findings import Findings
from mitostroma.measure.grid import sample as sample_map
from mitostroma.measure.measurer import measure
from mitostroma.measure.patch_score import LEVELS, call_patch, mean_probability
from mitostroma.models.card import Task
from mitostroma.models.folder import Model, load_model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detections
from mitostroma.models.runners import LoadedModel
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.review.log import Review
from mitostroma.slides import Slide, open_slide
from mitostroma.survey.mask import NoTissue

Kind = Literal["masks", "cells", "tiles", "patches", "points", "figures", "lesions"]

LABELS_NEEDED: dict[Task, str] = {
    "tissue": f"a mask, cells, or a label among {', '.join(TISSUE_OF_LABEL)}",
    "patch": "the label epithelium or stroma, or a mask",
    "lesion": f"a label among {', '.join(LESIONS_OF_LABEL)}",
    "mitosis": f"points, or the label {MITOSIS} or {LOOKALIKE}",
}
PerPixel = Callable[[SparseMap], NDArray[np.uint8]]  # a map's values at the image's pixels

LARGEST_MAP_PX = 2048  # where no mask calls for every pixel: the image may be a whole slide
_PROBABILITY_OF_BYTE = np.array([np.nan, *LEVELS], np.float32)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Positions are in the pixels of the image as stored, and so are the maps of a row with a mask.

    Other maps span the image at any size. A refused image has nothing found.
    """

    size_px: tuple[int, int]  # width, height
    tissue: NDArray[np.uint8] | None = None  # `Tissue` values
    lesion: NDArray[np.uint8] | None = None  # `Lesion` values: invasive in the bed, else the region's kind
    epithelium: NDArray[np.float32] | None = None  # probability; NaN where nothing was analyzed
    patch_class: str | None = None
    patch_epithelium: float | None = None  # the mean probability
    points_px: Points = field(default_factory=lambda: np.zeros((0, 2)))  # also those below the threshold
    scores: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    threshold: float = 0  # the card's, which `score` fills in
    outlines_px: list[Points] | None = None
    nuclei: Detections | None = None
    area_mm2: float = 0  # the tissue analyzed
    counted_mm2: float = 0  # the part of it in which mitoses count
    seconds: float = 0
    refusal: str | None = None
    no_tissue: bool = False  # the refusal is that the image holds only glass


def kind_of(task: Task, sample: Sample) -> Kind | None:
    """Return None where the row has no label for this task."""
    if task == "mitosis":
        return "points" if sample.points else "figures" if sample.label in (MITOSIS, LOOKALIKE) else None
    if task == "lesion":
        return "lesions" if sample.label in LESIONS_OF_LABEL else None
    if sample.mask:
        return "masks"
    if sample.cells and task == "tissue":
        return "cells"
    tissue = TISSUE_OF_LABEL.get(sample.label or "")
    if task == "patch":
        return "patches" if tissue in (Tissue.EPITHELIUM, Tissue.STROMA) else None
    return "tiles" if tissue else None


class Predictor:
    """A model with its graphs open, to call on any number of samples from any number of threads.

    Mitoses count only in the tumor cells of the bed, which `tissue` (by default the bundled model) and the
    bundled lesion model find. With `alone` neither runs, and they count on all tissue.
    """

    def __init__(
        self, model: Model, *, tissue: Model | None = None, alone: bool = False, device: Device = "cpu"
    ) -> None:
        self.model = model
        task = model.card.task
        models = {"tissue" if task == "patch" else task: model}  # by the layer that each finds
        if task == "lesion" or (task == "mitosis" and not alone):
            tissue = tissue or load_model("tissue")
            if tissue.card.task != "tissue":
                raise ModelError(f"{tissue.folder} is a {tissue.card.task} model. Give a tissue model.")
            models |= {"tissue": tissue, "lesion": model if task == "lesion" else load_model("lesion")}
        self._loaded = {layer: LoadedModel(each, layer, device) for layer, each in models.items()}

    def __call__(self, sample: Sample) -> Prediction:
        task, kind = self.model.card.task, kind_of(self.model.card.task, sample)
        is_one_cell = kind == "figures"  # too small a patch to tell tissue, stain or tumor bed by
        tissue = None if is_one_cell else self._loaded.get("tissue")
        size_px = (1, 1)  # stands in for the size of an image that does not open
        try:
            with self._open(sample) as (slide, size_px):
                started_s = time.perf_counter()
                findings = find(
                    slide,
                    tissue=tissue,
                    lesion=self._loaded.get("lesion"),
                    mitosis=self._loaded.get("mitosis"),
                    workers=1,
                    keeps_probability=task in ("tissue", "patch"),
                    is_all_tissue=is_one_cell,
                )
                seconds = time.perf_counter() - started_s
                size_um = np.array([slide.width_px, slide.height_px]) * slide.mpp
        except InputError as error:
            return Prediction(size_px=size_px, refusal=str(error), no_tissue=isinstance(error, NoTissue))
        seen = Prediction(size_px=size_px, area_mm2=area_mm2(findings.labels), seconds=seconds)
        if task == "mitosis":
            return _with_candidates(seen, findings, size_um / size_px, in_bed=tissue is not None)
        if kind == "cells":
            return _with_nuclei(seen, findings, size_um / size_px)
        map_size_px = np.ceil(np.divide(size_px, max(max(size_px) / LARGEST_MAP_PX, 1)))
        if kind == "masks":  # a whole slide's mask may be a reduced one
            map_size_px = np.array(read_mask(sample).shape[::-1])
        extent = findings.labels.extent  # it is rounded, so the image's last pixels may lie beyond it
        columns, rows = (
            ((np.arange(count) + 0.5) * side_um / count // LABEL_MPP).astype(int).clip(max=last - 1)
            for count, side_um, last in zip(map_size_px, size_um, (extent.width, extent.height), strict=True)
        )
        per_pixel = partial(sample_map, x_px=columns, y_px=rows)
        return (_with_lesions if task == "lesion" else _with_maps)(seen, findings, per_pixel)

    @contextmanager
    def _open(self, sample: Sample) -> Iterator[tuple[Slide, tuple[int, int]]]:
        """Yield what the model sees, which a subclass may change, and the size of the image as stored."""
        with open_slide(sample.image, override_mpp=sample.mpp) as slide:
            yield slide, (slide.width_px, slide.height_px)


def _with_lesions(seen: Prediction, findings: Findings, per_pixel: PerPixel) -> Prediction:
    if findings.lesions is None:  # too coarse for the lesion model, though not for the tissue model
        return Prediction(size_px=seen.size_px, refusal="; ".join(findings.notes))
    layout = measure(findings, Review()).layout
    lesion = (per_pixel(layout.bed.labels) > 0) * np.uint8(Lesion.INVASIVE)
    for kind in {region.kind for region in layout.lesions}:
        shape_um = shapely.union_all([region.shape_um for region in layout.lesions if region.kind == kind])
        lesion[per_pixel(cut_bed(findings.labels, shape_um).labels) > 0] = kind
    return replace(seen, tissue=per_pixel(findings.labels), lesion=lesion)


def _with_maps(seen: Prediction, findings: Findings, per_pixel: PerPixel) -> Prediction:
    probability = findings.epithelium_probability
    assert probability is not None
    return replace(
        seen,
        tissue=per_pixel(findings.labels),
        epithelium=_PROBABILITY_OF_BYTE[per_pixel(probability)],
        patch_class=call_patch(probability)[0],
        patch_epithelium=mean_probability(probability),
    )


def _with_nuclei(seen: Prediction, findings: Findings, um_per_px: NDArray[np.float64]) -> Prediction:
    if (cells := findings.cells) is None:
        return replace(seen, refusal="the model finds no cells, or none in so coarse an image")
    return replace(seen, nuclei=Detections(cells.points_um / um_per_px, cells.scores, classes=cells.classes))


def _with_candidates(
    seen: Prediction, findings: Findings, um_per_px: NDArray[np.float64], *, in_bed: bool
) -> Prediction:
    candidates = findings.candidates
    if candidates is None:  # too coarse for the detector, though not for the tissue model
        return Prediction(size_px=seen.size_px, refusal="; ".join(findings.notes))
    kept, counted_mm2 = np.arange(len(candidates.scores)), seen.area_mm2
    if in_bed:
        # The bed does not depend on the threshold, so this tells which candidates count at any threshold.
        unfiltered = replace(findings, candidates=replace(candidates, threshold=0))
        measured = measure(unfiltered, Review())
        kept, counted_mm2 = np.flatnonzero(measured.mitoses.counted), measured.figures.counted_mm2 or 0.0
    outlines_um = candidates.outlines_um
    return replace(
        seen,
        points_px=candidates.points_um[kept] / um_per_px,
        scores=candidates.scores[kept],
        outlines_px=None if outlines_um is None else [outlines_um[index] / um_per_px for index in kept],
        counted_mm2=counted_mm2,
    )
