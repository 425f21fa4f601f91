"""What the tissue mask and the light, stain, ink and focus checks make of labelled images.

python benchmarks/tissue_mask.py MANIFEST...
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np

from mitostroma.datasets import read_manifests, read_mask
from mitostroma.raster import LABEL_MPP
from mitostroma.slides import open_slide
from mitostroma.survey.light import seen
from mitostroma.survey.mask import NotHE, NoTissue, check_survey, survey
from mitostroma.survey.quality import find_blur


def main(manifests: list[Path]) -> None:
    cohorts: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in read_manifests(manifests):
        counts = cohorts[f"{sample.cohort} {sample.label or ''}".strip()]
        counts["images"] += 1
        with open_slide(sample.image, override_mpp=sample.mpp) as slide:
            try:
                found = survey(slide)
                check_survey(slide, found)
            except (NotHE, NoTissue) as refusal:
                counts[type(refusal).__name__] += 1
                continue
            extent = slide.extent(LABEL_MPP)
            tissue, blurred = found.mask.read(extent) > 0, find_blur(seen(slide, found.facts), extent)
        counts.update(
            {"with ink": int("ink" in found.excluded_mm2()), "with blur": int((tissue & blurred).any())}
        )
        counts.update(
            {"relit": int(bool(found.facts.white)), "with a surround": int(bool(found.facts.field_um))}
        )
        if sample.mask:
            labelled = read_mask(sample) > 0
            scale = LABEL_MPP / sample.mpp
            kept = (tissue & ~blurred).astype(np.uint8)
            kept = cv2.resize(kept, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
            counts["labelled px"] += int(labelled.sum())
            counts["lost px"] += int((labelled & (kept[: labelled.shape[0], : labelled.shape[1]] == 0)).sum())
    for cohort, counts in cohorts.items():
        print(f"{cohort}: {', '.join(f'{count:,} {name}' for name, count in (+counts).items())}")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
