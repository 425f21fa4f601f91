"""Make the lesion model's rows: BACH with a val split, BreakHis, whole slides, and other labs' carcinoma.

Trained on BACH alone, the network calls over half of other labs' carcinoma non-invasive. The sets that were
made for other tasks were chosen to show invasive carcinoma, though a few of their fields are in situ.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import whole_slides

from mitostroma.datasets import NO_EPITHELIUM, Sample

CARCINOMA = ("NKI", "VGH", "ATYPIA14", "BreCaHAD", "ICPR2012", "BRCA-M2C")
BACH_VAL_EVERY = 6  # by the images' numbers. Its patients are unknown and recur, so this split flatters.
SKIN, SKIN_MPP = "formats/slides/CMU-1-Small-Region.svs", 0.499  # the only epidermis outside the test slides
STRAY_TUMOR = "anthracosis-HE2"  # a few cells beside its lymph nodes look like carcinoma


def lesion_rows(samples: Iterable[Sample], data: Path, folder: Path) -> list[Sample]:
    rows = [
        *whole_slides.breakhis(data),
        Sample(data / SKIN, "cmu-1", "OpenSlide", "train", SKIN_MPP, label="no_carcinoma"),
    ]
    for sample in samples:
        if sample.cohort in CARCINOMA:
            rows.append(replace(sample, label="invasive", mask=None, points=None, outlines=None, cells=None))
        elif sample.cohort == "BACH" and int(sample.image.stem[-3:]) % BACH_VAL_EVERY == 0:
            rows.append(replace(sample, split="val"))
        elif sample.label:
            rows.append(sample)
    for slide in whole_slides.slides(data):
        if slide.split == "val" or (slide.label == "no_carcinoma" and slide.image.stem != STRAY_TUMOR):
            rows.append(slide)
        elif slide.label is None:  # a serous tumor, whose invasion is not stated
            rows.append(replace(slide, label="malignant"))
        else:
            for label in ("invasive", "benign", NO_EPITHELIUM):
                rows += whole_slides.region_of(slide, label, folder)
    return rows
