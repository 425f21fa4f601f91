"""Running a tissue network that is still in training on whole fields, to label or to measure them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, softmax

from mitostroma.classes import Cell
from mitostroma.datasets import Sample, read_image
from mitostroma.evaluation.point_scoring import count_cells, measure_cells
from mitostroma.evaluation.tally import Tally
from mitostroma.geometry import Rgb
from mitostroma.models.network import find_nuclei
from mitostroma.training.dense import logits_on
from mitostroma.training.run import Run
from mitostroma.training.tissue.network import CELL_STRIDE_PX, MAP_STRIDE_PX, TissueNetwork
from mitostroma.training.tissue.targets import read_labels

MOST_PIXELS = 12e6  # per reading of the curves
FIELDS_PER_SLIDE = 8
LEAST_NUCLEI = 500  # marked in val, to set a threshold by
USUAL_THRESHOLD = 0.25
THRESHOLDS = (0.2, 0.25, 0.3, 0.35, 0.4)  # below these, fibres and red cells pass for nuclei
OFFSETS = (0, -0.25, 0.25, -0.5, 0.5)  # of a class's logit; a few val fields justify no more

Planes = NDArray[np.float32]  # (rows, columns, channels)
CellLogits = tuple[Sample, Planes, float]  # with their stride in pixels of the image as stored


def probabilities(
    network: TissueNetwork, device: torch.device, rgb: Rgb, zoom: float
) -> tuple[Planes, Planes]:
    """Return the map's and the cells' at half of the image's size. The network sees it zoomed."""
    half = max(rgb.shape[1] // 2, 1), max(rgb.shape[0] // 2, 1)
    tissue, cells = _logits(network, device, rgb, zoom)
    cells = np.concatenate([expit(cells[:1]), softmax(cells[1:], axis=0)])
    tissue, cells = (
        np.asarray(cv2.resize(planes.transpose(1, 2, 0), half), np.float32)
        for planes in (softmax(tissue, axis=0), cells)
    )
    return tissue, cells


def _logits(network: TissueNetwork, device: torch.device, rgb: Rgb, zoom: float) -> list[Planes]:
    """Return both outputs, channels first, for the image scaled to whole cells of the coarser one."""
    width, height = (max(round(side * zoom / 4), 1) * 4 for side in rgb.shape[1::-1])
    scaled = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    tissue, cells = logits_on(network, device, np.asarray(scaled, np.uint8))
    outputs = (tissue, MAP_STRIDE_PX), (cells, CELL_STRIDE_PX)
    return [planes[:, : height // stride_px, : width // stride_px] for planes, stride_px in outputs]


class Validation:
    def __init__(self, run: Run, samples: Sequence[Sample], field_um: float, mpp: float) -> None:
        self._device, self._mpp = run.device, mpp
        self._images: list[tuple[Sample, Rgb]] = []
        fields = [field for sample in samples for field in run.fields(sample, field_um, FIELDS_PER_SLIDE)]
        for field in run.each("Reading val", fields, share=0.05):
            if field.cells or sum(rgb.size // 3 for _, rgb in self._images) < MOST_PIXELS:
                self._images.append((field, read_image(field, mpp)))

    def measure(self, network: TissueNetwork, mpp: float) -> dict[str, float]:
        tally = Tally()
        for sample, rgb in self._images:
            if sample.mask or not sample.cells:
                tissue = probabilities(network, self._device, rgb, self._mpp / mpp)[0]
                labels = read_labels(sample, tissue.shape, 2 * self._mpp)
                right = (tissue.argmax(axis=2) + 1 == labels).sum()
                tally.add_ratio(f"accuracy {sample.cohort}", right, (labels > 0).sum())
        of_cells = measure_cells(_counted(self._cell_logits(network, mpp)))
        scores = {name: value for name, value in of_cells.items() if value and "f1" in name}
        return {f"val {name}": value for name, value in (tally.ratios() | scores).items()}

    def calibrate_cells(self, network: TissueNetwork, mpp: float) -> float | None:
        """Shift the classes' logits and return the threshold, for the best mean F1, if val has enough nuclei.

        Training shows the classes in other shares than tissue has, which leaves too few stromal cells.
        """
        fields = list(self._cell_logits(network, mpp))
        counts = _counted(fields).counts
        if sum(counts[f"{row.key}_marked"] for row in Cell.rows()) < LEAST_NUCLEI:
            return None

        def f1(threshold: float, offsets: Sequence[float]) -> float:
            return measure_cells(_counted(fields, threshold, offsets))["mean_f1"] or 0

        offsets = max(product([0.0], OFFSETS, OFFSETS), key=partial(f1, USUAL_THRESHOLD))
        network.shift_cell_classes(offsets)
        return max(THRESHOLDS, key=partial(f1, offsets=offsets))

    def _cell_logits(self, network: TissueNetwork, mpp: float) -> Iterator[CellLogits]:
        for sample, rgb in self._images:
            if sample.cells:
                logits = _logits(network, self._device, rgb, self._mpp / mpp)[1]
                yield sample, logits, rgb.shape[1] * self._mpp / sample.mpp / logits.shape[2]


def _counted(
    fields: Iterable[CellLogits], threshold: float = USUAL_THRESHOLD, offsets: Sequence[float] = (0, 0, 0)
) -> Tally:
    tally, shifts = Tally(), np.array([0, *offsets], np.float32)[:, None, None]
    for sample, logits, stride_px in fields:
        nuclei = find_nuclei(logits + shifts, Cell.rows(), stride_px=stride_px, threshold=threshold)
        count_cells(tally, sample, nuclei)
    return tally
