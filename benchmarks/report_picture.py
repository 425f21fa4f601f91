"""Make docs/images/report.jpg: the report of a slide that this script draws. No model runs."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image
from running_viewer import chromium_page

from mitostroma import open_slide
from mitostroma.classes import Lesion, Tissue
from mitostroma.geometry import PixelBox, Points, Rgb
from mitostroma.measure.bed import cut_bed
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.measure.layout import Settings
from mitostroma.measure.tumor_cells import LesionRegion, Lesions
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.report.exports import publish
from mitostroma.results.output import claim_output_folder
from mitostroma.results.result import Provenance, Result

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/report.jpg"
WIDTH_UM, HEIGHT_UM = 4800, 3600
TISSUE, TUMOR = shapely.Point(2400, 1800).buffer(1700), shapely.Point(2100, 1900).buffer(1250)
DUCTS = {
    Lesion.IN_SITU: shapely.Point(3150, 1250).buffer(260),
    Lesion.BENIGN: shapely.Point(3700, 2200).buffer(200),
}
STAINS = np.array([(242, 242, 242), (176, 112, 178), (236, 176, 204)])  # by `Tissue` value

random = np.random.default_rng(1)


def draw_labels() -> np.ndarray:
    y_um, x_um = np.mgrid[0:HEIGHT_UM:LABEL_MPP, 0:WIDTH_UM:LABEL_MPP]
    is_nest = cv2.GaussianBlur(random.standard_normal(x_um.shape), (0, 0), 11) > 0
    is_epithelium = is_nest & shapely.contains_xy(TUMOR, x_um, y_um)
    is_epithelium |= shapely.contains_xy(shapely.union_all([*DUCTS.values()]).buffer(-50), x_um, y_um)
    classes = np.where(is_epithelium, Tissue.EPITHELIUM, Tissue.STROMA)
    return (classes * shapely.contains_xy(TISSUE, x_um, y_um)).astype(np.uint8)


def draw_slide(labels: np.ndarray, figures_um: Points) -> Rgb:
    """At 1 µm/px."""
    rgb = cv2.resize(STAINS[labels].astype(np.uint8), (WIDTH_UM, HEIGHT_UM))
    for centre in figures_um.astype(int).tolist():
        cv2.ellipse(rgb, centre, (7, 3), random.uniform(0, 180), 0, 360, (50, 15, 80), -1, cv2.LINE_AA)
    return rgb


def main() -> None:
    pixels, invasive_um = draw_labels(), TUMOR - shapely.union_all([*DUCTS.values()])
    labels = SparseMap(LABEL_MPP, PixelBox(0, 0, *pixels.shape[::-1]))
    labels.write(labels.extent, pixels)
    figures_um = random.choice(np.argwhere(pixels == Tissue.EPITHELIUM)[:, ::-1] * LABEL_MPP, 24)
    scores = random.uniform(0.5, 1, len(figures_um)).astype(np.float32)
    regions = tuple(LesionRegion(*duct) for duct in DUCTS.items())
    findings = Findings(
        labels,
        Candidates(figures_um, scores, None, 0.5, DetectorErrors.stated(0.8)),
        Lesions(regions, cut_bed(labels, invasive_um).labels),
    )
    size = {"width_px": WIDTH_UM, "height_px": HEIGHT_UM}
    run = Provenance(program_version="", mpp=1, mpp_source="list", models=[], settings=Settings(), **size)
    with tempfile.TemporaryDirectory() as scratch:
        path, folder = Path(scratch, "generated-example.png"), Path(scratch, "out", "example-0123456789")
        Image.fromarray(draw_slide(pixels, figures_um)).save(path, compress_level=1)
        claim_output_folder(folder.parent)
        with open_slide(path, override_mpp=1) as slide:
            publish(Result(path=path, folder=folder, status="ok", provenance=run), findings, slide)
        with chromium_page(width_px=1000, height_px=800) as page:
            page.goto((folder / "report.html").as_uri())
            page.screenshot(path=PICTURE, quality=80, full_page=True)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
