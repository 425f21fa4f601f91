"""Analyze real whole slides, print each one's bed, mitoses and reason, and draw an overlay of each.

python benchmarks/real_slides.py slides.csv -o build/real-slides

The list is one that `analyze` takes; its columns `split` and `label` are printed too. Look at every overlay:
the bed is outlined in black, in-situ and benign regions in their colors, and mitoses are cyan. An unseen
slide without carcinoma is also analyzed with all of it as the region, where every mitosis counts as false.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
import shapely

from mitostroma import analyze
from mitostroma.classes import Tissue
from mitostroma.measure.grid import sample
from mitostroma.measure.measurer import Measured, measure
from mitostroma.measure.outlines import polygons_of
from mitostroma.results.crops import OVERVIEW
from mitostroma.results.folder import load_findings
from mitostroma.results.result import Result

COLUMNS = {
    "Tissue (mm²)": "tissue_mm2",
    "Bed (mm²)": "tumor_bed_mm2",
    "Stroma (%)": "stroma_percent",
    "Mitoses": "mitoses",
    "Hot spot": "hotspot_count",
    "Reason": "reason",
}


def overlay(result: Result, shown: Measured) -> np.ndarray:
    """Return the slide's overview with its epithelium tinted, in OpenCV's order of colors."""
    picture = cv2.imread(str(result.files / OVERVIEW))
    left, top, right, _ = result.overview_bounds_um
    mpp, labels = (right - left) / picture.shape[1], shown.findings.labels
    x_px, y_px = (
        ((start + (np.arange(count) + 0.5) * mpp) // labels.mpp).astype(int)
        for start, count in ((left, picture.shape[1]), (top, picture.shape[0]))
    )
    is_epithelium = sample(labels, x_px, y_px) == Tissue.EPITHELIUM
    picture[is_epithelium] = picture[is_epithelium] // 3 + np.array([0, 0, 160], np.uint8)
    outlines = [(region.shape_um, region.kind.color[::-1]) for region in shown.layout.lesions]
    for shape_um, color in [*outlines, (shown.bed.envelope_um, (0, 0, 0))]:
        for ring in shapely.get_rings(shapely.get_parts(polygons_of(shape_um))):
            corners_px = (shapely.get_coordinates(ring) - (left, top)) / mpp
            cv2.polylines(picture, [corners_px.astype(np.int32)], True, color, 2, cv2.LINE_AA)
    for point_px in (shown.mitoses.points_um[shown.mitoses.counted] - (left, top)) / mpp:
        cv2.circle(picture, point_px.astype(int).tolist(), 3, (255, 255, 0), cv2.FILLED)
    return picture


def false_per_mm2(result: Result, out: Path, options: dict[str, str]) -> float | None:
    all_px = shapely.box(0, 0, result.run.width_px, result.run.height_px).__geo_interface__
    roi = out / f"{result.folder.name}.geojson"
    roi.write_text(json.dumps({"type": "Feature", "geometry": all_px, "properties": {}}), encoding="utf-8")
    [whole] = analyze(result.path, result.folder.parent, roi=roi, **options)
    return whole.mitoses_per_mm2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slides", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    for name in ("tissue", "lesion", "mitosis"):
        parser.add_argument(f"--{name}-model", default=name)
    parser.add_argument("--only", choices=["tissue"])
    options = vars(parser.parse_args())
    slides, out = options.pop("slides"), options.pop("out")
    print(f"| Slide | Split | Diagnosis | {' | '.join(COLUMNS)} | False per mm² |")
    print(f"|{'---|' * (4 + len(COLUMNS))}")
    for result in analyze(slides, out / "results", **options):
        is_control = result.extra.get("label") == "no_carcinoma" and result.extra.get("split") != "train"
        values = [getattr(result, name) for name in COLUMNS.values()]
        values.append(false_per_mm2(result, out, options) if is_control and result.status == "ok" else None)
        cells = [result.path.stem, *(result.extra.get(name, "") for name in ("split", "label"))]
        cells += [
            f"{value:.2f}" if isinstance(value, float) else "" if value is None else str(value)
            for value in values
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        if result.status == "ok":
            shown = measure(load_findings(result), settings=result.run.settings)
            cv2.imwrite(str(out / f"{result.folder.name}.jpg"), overlay(result, shown))


if __name__ == "__main__":
    main()
