"""Print the false figures per mm² that detectors find in tissue that they were not trained on.

python benchmarks/false_figures.py mitosis --data DATA

In carcinoma a figure is false if no marked mitosis lies within 7.5 µm. The other tissues have no marks, so
every figure is taken as false, though a few may be real. Intervals are Poisson's, and ignore how cases
differ.
"""

import argparse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import chi2

from mitostroma import load_model, open_slide
from mitostroma.classes import Tissue
from mitostroma.datasets import Sample, read_manifests, read_mask, read_points
from mitostroma.engine.workers import available_cores
from mitostroma.evaluation import Predictor
from mitostroma.evaluation.tally import MATCH_UM, match
from mitostroma.geometry import UM2_PER_MM2

SKIN_SLIDE = "formats/slides/CMU-1-Small-Region.svs"


def held_out(data: Path) -> dict[str, list[Sample]]:
    tissues: dict[str, list[Sample]] = {}
    manifests = [data / "mitosis/fields.csv", data / "tissue/fields.csv", data / "tissue/tiles.csv"]
    for sample in read_manifests([*manifests, data / "mitosis/midog-fields.csv", data / "lesion/images.csv"]):
        tissue = "carcinoma" if sample.points else "stroma" if sample.mask else sample.label
        is_held_out = sample.split == "test" or (sample.split == "val" and sample.points)
        if is_held_out and tissue in ("carcinoma", "benign", "stroma", "lymphocytes", "debris"):
            tissues.setdefault(f"{tissue.capitalize()}, {sample.cohort} {sample.split}", []).append(sample)
    with open_slide(data / SKIN_SLIDE) as slide:
        skin = Sample(slide.path, case="skin", cohort="OpenSlide", split="test", mpp=slide.mpp)
    return dict(sorted(tissues.items())) | {f"Skin, {skin.image.name}": [skin]}


def count_false(predictor: Predictor, sample: Sample) -> Counter:
    prediction = predictor(sample)
    if prediction.refusal:
        return Counter(refused=1)
    counted = prediction.scores >= predictor.model.card.threshold
    found, false, mm2 = prediction.points_px[counted], counted.sum(), prediction.area_mm2
    if sample.points:
        partners = match(found, prediction.scores[counted], read_points(sample)[0], MATCH_UM / sample.mpp)
        false = (partners < 0).sum()
    elif sample.mask:
        stroma = read_mask(sample) == Tissue.STROMA
        columns, rows = found.astype(int).clip(0, np.array(prediction.size_px) - 1).T
        false, mm2 = stroma[rows, columns].sum(), stroma.sum() * sample.mpp**2 / UM2_PER_MM2
    return Counter(false=int(false), mm2=mm2)


def rate(counts: Counter) -> str:
    false, mm2 = counts["false"], counts["mm2"]
    if not mm2:
        return ""
    low, high = chi2.ppf(0.025, 2 * false) / 2 if false else 0, chi2.ppf(0.975, 2 * false + 2) / 2
    return f"{false / mm2:.1f} ({low / mm2:.1f} to {high / mm2:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--data", type=Path, required=True, help="holds the manifests' folders and formats/")
    parser.add_argument("--limit", type=int, help="use only so many images of each tissue")
    arguments = parser.parse_args()
    tissues = held_out(arguments.data)
    print("| Model | Tissue | Images | Refused | mm² | False | Per mm² | Per mm², detector alone |")
    print("|---" * 8 + "|")
    with ThreadPoolExecutor(available_cores()) as pool:
        for name in arguments.models:
            predictors = [Predictor(load_model(name), alone=alone) for alone in (False, True)]
            for tissue, every_sample in tissues.items():
                samples = every_sample[: arguments.limit]
                counted, alone = (
                    sum(pool.map(partial(count_false, predictor), samples), Counter())
                    for predictor in predictors
                )
                cells = [name, tissue, len(samples), counted["refused"], f"{counted['mm2']:.2f}"]
                cells += [counted["false"], rate(counted), rate(alone)]
                print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
