"""Print how models fare on the same labelled images when stain, focus, compression or scale is off.

python benchmarks/robustness.py tissue mitosis --data DATA/tissue/fields.csv --data DATA/mitosis/fields.csv

A cell is detection F1 or accuracy, then its change from the images as they are.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from mitostroma import load_model
from mitostroma.datasets import Sample, read_manifests
from mitostroma.engine.workers import available_cores
from mitostroma.evaluation import Predictor, evaluate
from mitostroma.evaluation.cohorts import Evaluation
from mitostroma.geometry import Rgb
from mitostroma.models.folder import Model
from mitostroma.slides import Slide, open_slide, read_whole_image
from mitostroma.survey.fading import STAINS, UNMIX

Image = tuple[Rgb, float]  # with its µm/px as stated to the model
Perturbation = Callable[[Rgb, float], Image]  # it changes the pixels or the scale, but not the field


class Perturbed(Predictor):
    """Shows its model a changed copy of each image."""

    def __init__(self, model: Model, perturb: Perturbation, *, alone: bool = False) -> None:
        super().__init__(model, alone=alone)
        self._perturb = perturb

    @contextmanager
    def _open(self, sample: Sample) -> Iterator[tuple[Slide, tuple[int, int]]]:
        stored = read_whole_image(sample.image)
        changed, stated_mpp = self._perturb(stored, sample.mpp)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / f"{sample.image.stem}.bmp"
            PIL.Image.fromarray(changed).save(path)
            with open_slide(path, override_mpp=stated_mpp) as slide:
                yield slide, (stored.shape[1], stored.shape[0])


def stained(rgb: Rgb, mpp: float, *, factor: float) -> Image:
    table = np.rint(255 * (np.arange(256) / 255) ** factor).astype(np.uint8)
    return table[rgb], mpp


def faded(rgb: Rgb, mpp: float, *, hematoxylin: float) -> Image:
    amounts = -np.log(rgb.clip(1) / np.float32(255)) @ UNMIX.T * (hematoxylin, 1, hematoxylin)
    return np.rint(255 * np.exp(-amounts @ STAINS.T).clip(0, 1)).astype(np.uint8), mpp


def hue_shifted(rgb: Rgb, mpp: float, *, degrees: float) -> Image:
    hsv = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + degrees) % 360
    return np.rint(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).clip(0, 1)).astype(np.uint8), mpp


def blurred(rgb: Rgb, mpp: float, *, sigma_um: float) -> Image:
    return cv2.GaussianBlur(rgb, (0, 0), sigma_um / mpp), mpp


def compressed(rgb: Rgb, mpp: float, *, quality: int) -> Image:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1], mpp


def scanned_at(rgb: Rgb, mpp: float, *, coarser_mpp: float) -> Image:
    height, width = (round(side * min(mpp / coarser_mpp, 1)) for side in rgb.shape[:2])
    return cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA), mpp * rgb.shape[1] / width


PERTURBATIONS: dict[str, Perturbation | None] = {
    "As they are": None,
    "Darker: optical density × 1.3": partial(stained, factor=1.3),
    "Paler: optical density × 0.7": partial(stained, factor=0.7),
    "Faded: optical density × 0.35": partial(stained, factor=0.35),
    "Faded: hematoxylin × 0.5": partial(faded, hematoxylin=0.5),
    "Redder: HSV hue + 10°": partial(hue_shifted, degrees=10),
    "Bluer: HSV hue − 10°": partial(hue_shifted, degrees=-10),
    "Blurred: Gaussian, σ = 0.5 µm": partial(blurred, sigma_um=0.5),
    "Blurred: Gaussian, σ = 1 µm": partial(blurred, sigma_um=1),
    "JPEG quality 40, 4:2:0": partial(compressed, quality=40),
    "20x: averaged to 0.5 µm/px, if finer": partial(scanned_at, coarser_mpp=0.5),
    "Stated µm/px × 1.1": lambda rgb, mpp: (rgb, 1.1 * mpp),
    "Stated µm/px × 0.9": lambda rgb, mpp: (rgb, 0.9 * mpp),
}


def headline(evaluation: Evaluation) -> str:
    return "f1" if evaluation.kind == "points" else "accuracy"


def cell(evaluation: Evaluation, plain: Evaluation) -> str:
    value, before = (row.values[headline(row)] for row in (evaluation, plain))
    if value is None or before is None:
        return ""
    change = "" if evaluation is plain else f" ({value - before:+.3f})"
    refused = evaluation.total.counts["refused"]
    return f"{value:.3f}{change}" + (f", {refused:.0f} refused" if refused else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--data", type=Path, action="append", required=True, metavar="MANIFEST")
    parser.add_argument("--split", default="test", choices=["train", "val", "test"])
    parser.add_argument("--limit", type=int, help="use only so many images of each manifest")
    arguments = parser.parse_args()
    samples = [
        sample
        for manifest in arguments.data
        for sample in [row for row in read_manifests([manifest]) if row.split == arguments.split][
            : arguments.limit
        ]
    ]
    models = [load_model(name) for name in arguments.models]
    plain: list[Evaluation] = []
    for title, perturb in PERTURBATIONS.items():
        predictors = [Perturbed(model, perturb) if perturb else Predictor(model) for model in models]
        rows = [row for each in predictors for row in evaluate(each, samples, workers=available_cores())]
        if not rows:
            parser.error(f"no {arguments.split} row has labels for these models")
        if not plain:
            plain = rows
            heads = [f"{row.model.folder.name}, {row.cohort}: {headline(row)}" for row in rows]
            print(f"| Images | {' | '.join(heads)} |\n|{'---|' * (len(rows) + 1)}")
        print(f"| {title} | {' | '.join(map(cell, rows, plain))} |", flush=True)


if __name__ == "__main__":
    main()
