"""Running a model on a labelled image, by the same code as `analyze`."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from mitostroma.classes import Lesion
from mitostroma.datasets import Sample, read_mask
from mitostroma.engine import LoadedModel, find
from mitostroma.errors import InputError, ModelError
from mitostroma.evaluation.prediction import Prediction, kind_of
from mitostroma.geometry import Rgb
from mitostroma.measure.bed import area_mm2, cut_bed
from mitostroma.measure.findings import Findings
from mitostroma.measure.grid import sample as sample_map
from mitostroma.measure.measurer import measure
from mitostroma.measure.patch_score import LEVELS, call_patch, mean_probability
from mitostroma.models.folder import Model, load_model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detections
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.review import Review
from mitostroma.slides import Slide, open_slide, read_whole_image
from mitostroma.survey.mask import NoTissue

# From an image and its µm/px to a changed image of the same field, and the µm/px to tell the model.
Perturbation = Callable[[Rgb, float], tuple[Rgb, float]]
PerPixel = Callable[[SparseMap], NDArray[np.uint8]]  # a map's values at the image's pixels

LARGEST_MAP_PX = 2048  # where no mask calls for every pixel: the image may be a whole slide
_PROBABILITY_OF_BYTE = np.array([np.nan, *LEVELS], np.float32)


class Predictor:
    """A model with its graphs open, to call on any number of samples from any number of threads.

    Mitoses count only in the tumor cells of the bed, which `tissue` (by default the bundled model) and the
    bundled lesion model find. With `alone` neither runs, and they count on all tissue.
    """

    def __init__(
        self,
        model: Model,
        *,
        tissue: Model | None = None,
        alone: bool = False,
        perturb: Perturbation | None = None,
        device: Device = "cpu",
    ) -> None:
        self.model = model
        self._perturb = perturb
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
        """Yield what the model sees, and the size of the image as stored."""
        if self._perturb is None:
            with open_slide(sample.image, override_mpp=sample.mpp) as slide:
                yield slide, (slide.width_px, slide.height_px)
            return
        stored = read_whole_image(sample.image)
        changed, stated_mpp = self._perturb(stored, sample.mpp)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / f"{sample.image.stem}.bmp"
            Image.fromarray(changed).save(path)
            with open_slide(path, override_mpp=stated_mpp) as slide:
                yield slide, (stored.shape[1], stored.shape[0])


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
