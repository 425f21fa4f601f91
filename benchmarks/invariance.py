"""Print the figures of one section under other light, stain, focus, pen and haze, beside the clean one's.

python benchmarks/invariance.py DATA/mitosis/fields.csv ICPR2012 ATYPIA14

A section is a cohort's fields side by side on glass. A cell is the change in stroma, in points, and
the count of mitoses over the clean count, or the reason why there is none. Under a pen and through an
eyepiece, the clean section has glass in place of what is hidden.
"""

import csv
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

import mitostroma
from mitostroma.datasets import read_manifests
from mitostroma.slides import open_slide

MPP = 0.5
FIELD_PX, FIELDS_ACROSS, MARGIN_PX = 672, 4, 200
WHITE = 242
# Absorbance of red, green and blue (Ruifrok and Johnston, 2001).
HEMATOXYLIN, EOSIN = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11)


def section_of(manifest: Path, cohort: str) -> NDArray[np.float32]:
    samples = [sample for sample in read_manifests([manifest]) if sample.cohort == cohort]
    fields = []
    for index in np.linspace(0, len(samples) - 1, FIELDS_ACROSS**2).astype(int):
        with open_slide(samples[index].image, override_mpp=samples[index].mpp) as slide:
            rgb = slide.read(slide.extent(MPP), MPP)[:-1, :-1]
        fields.append(np.pad(rgb, ((0, FIELD_PX), (0, FIELD_PX), (0, 0)), "reflect")[:FIELD_PX, :FIELD_PX])
    tissue = np.vstack([np.hstack(row) for row in np.split(np.array(fields), FIELDS_ACROSS)])
    return np.pad(tissue, [(MARGIN_PX,) * 2] * 2 + [(0, 0)], constant_values=WHITE).astype(np.float32)


def restained(rgb: NDArray, hematoxylin: float, eosin: float) -> NDArray:
    stains = np.array([HEMATOXYLIN, EOSIN, np.cross(HEMATOXYLIN, EOSIN)]).T
    change = stains @ np.diag([hematoxylin, eosin, eosin]) @ np.linalg.inv(stains)
    return WHITE * np.exp(cv2.transform(np.log(rgb.clip(1) / WHITE), change))


def variants(rgb: NDArray) -> Iterator[tuple[str, str, NDArray]]:
    """Yield each one's name, the name of its clean twin, and its pixels."""
    y, x = (
        axis[..., None].astype(np.float32)
        for axis in np.ogrid[-1 : 1 : len(rgb) * 1j, -1 : 1 : len(rgb) * 1j]
    )
    radius, is_stroke = np.hypot(x, y), abs(y - 0.1 * x) < 0.2
    is_glass = np.maximum(abs(x), abs(y)) > 1 - 2 * MARGIN_PX / len(rgb)
    yield "clean", "clean", rgb
    yield "dim light", "clean", 0.6 * rgb
    yield "warm light", "clean", rgb * np.float32([1, 0.9, 0.72])
    yield "uneven light", "clean", rgb * np.exp(-0.2 * (x - 0.3) ** 2 - 0.2 * y**2)
    yield "pink haze", "clean", np.where(is_glass, np.float32([238, 212, 230]), rgb)
    for share in (0.7, 0.5, 0.3):
        yield f"both stains at {share}", "clean", restained(rgb, share, share)
        yield f"hematoxylin at {share}", "clean", restained(rgb, share, 1)
    for sigma_um in (0.5, 0.75, 1, 1.5):
        yield f"blur of {sigma_um} µm", "clean", cv2.GaussianBlur(rgb, (0, 0), sigma_um / MPP)
    yield "no stroke", "no stroke", np.where(is_stroke, WHITE, rgb)
    for name, passes in {"violet": (0.55, 0.4, 0.8), "red": (0.92, 0.4, 0.4), "grey": (0.65,) * 3}.items():
        yield f"{name} pen", "no stroke", np.where(is_stroke, rgb * np.float32(passes), rgb)
    yield "no surround", "no surround", np.where(radius < 0.93, rgb, WHITE)
    yield "eyepiece", "no surround", 10 + (rgb - 10) * ((0.96 - radius) / 0.03).clip(0, 1)


def compare(manifest: Path, cohort: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        slides, out, twins = Path(scratch, "slides"), Path(scratch, "out"), {}
        slides.mkdir()
        for name, twin, rgb in variants(section_of(manifest, cohort)):
            tifffile.imwrite(slides / f"{name}.tif", np.rint(rgb).clip(0, 255).astype(np.uint8))
            twins[name] = twin
        mitostroma.analyze([slides], out, mpp=MPP)
        table = (out / "summary.csv").read_text("utf-8-sig").splitlines()
    rows = {Path(row["path"]).stem: row for row in csv.DictReader(table)}
    return {name: cell(rows[name], rows[twin]) for name, twin in twins.items() if name != twin}


def cell(row: dict[str, str], clean: dict[str, str]) -> str:
    if not row["stroma_percent"]:
        return row["reason"]
    count = f"{row['mitoses']} / {clean['mitoses']}" if row["mitoses"] else row["reason"]
    return f"{float(row['stroma_percent']) - float(clean['stroma_percent']):+.1f}, {count}"


if __name__ == "__main__":
    columns = {cohort: compare(Path(sys.argv[1]), cohort) for cohort in sys.argv[2:]}
    print(f"| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name in columns[sys.argv[2]]:
        print(f"| {name.capitalize()} | {' | '.join(cells[name] for cells in columns.values())} |")
