"""Make the lesion model's manifest: BACH with a val split, and other labs' carcinoma as invasive.

Trained on BACH alone, the network calls over half of other labs' carcinoma non-invasive. The sets that were
made for other tasks were chosen to show invasive carcinoma, though a few of their fields are in situ.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mitostroma.datasets import Sample, write_manifest

CARCINOMA = ("NKI", "VGH", "ATYPIA14", "BreCaHAD", "ICPR2012")
VAL_EVERY = (
    6  # of BACH's images, by their number. Its patients are unknown and recur, so this split flatters.
)


def write_lesion_labels(samples: Iterable[Sample], folder: Path) -> Path:
    manifest = folder / "lesions.csv"
    if manifest.exists():  # an interrupted run resumes only on untouched files
        return manifest
    folder.mkdir(parents=True, exist_ok=True)
    labelled = []
    for sample in samples:
        if sample.cohort in CARCINOMA:
            labelled.append(replace(sample, label="invasive", mask=None, points=None, outlines=None))
        elif sample.cohort == "BACH" and int(sample.image.stem[-3:]) % VAL_EVERY == 0:
            labelled.append(replace(sample, split="val"))
        elif sample.label:
            labelled.append(sample)
    write_manifest(manifest, labelled)
    return manifest
