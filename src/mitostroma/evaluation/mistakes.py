"""The worst errors, kept as positions and small maps until the page's galleries are drawn."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mitostroma.classes import MapClass, Tissue
from mitostroma.datasets import Sample, read_mask, read_outlines
from mitostroma.datasets.loading import resize_labels
from mitostroma.evaluation.tally import MATCH_UM
from mitostroma.geometry import PixelBox, Points, Rgb
from mitostroma.results.crops import CROP_UM, encode_jpeg
from mitostroma.slides import Slide, open_slide

KEPT_PER_GALLERY = 12
MAP_PX = 360
CROP_PX = 160
LABELLED_RGB, FOUND_RGB = (0, 200, 60), (255, 230, 0)


@dataclass(frozen=True)
class Mistake:
    gallery: str
    badness: float
    sample: Sample
    caption: str
    point_px: tuple[float, float] | None = None  # show a crop around it, else the whole image
    outline_px: Points | None = None
    called: NDArray[np.uint8] | None = None  # from `shrunk`
    classes: type[MapClass] = Tissue  # of `called`


def shrunk(labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    factor = min(MAP_PX / max(labels.shape), 1)
    return resize_labels(labels, [max(round(side * factor), 1) for side in labels.shape])


def worst(mistakes: list[Mistake]) -> dict[str, list[Mistake]]:
    """Return the worst few of each gallery, worst first."""
    galleries: dict[str, list[Mistake]] = {}
    for mistake in sorted(mistakes, key=lambda mistake: (mistake.gallery, -mistake.badness)):
        galleries.setdefault(mistake.gallery, []).append(mistake)
    return {title: gallery[:KEPT_PER_GALLERY] for title, gallery in galleries.items()}


def jpeg_of(mistake: Mistake) -> bytes:
    return encode_jpeg(draw(mistake), quality=88)


def draw(mistake: Mistake) -> Rgb:
    """Read only the pixels that are shown, since the image may be a whole slide."""
    with open_slide(mistake.sample.image, override_mpp=mistake.sample.mpp) as slide:
        if mistake.point_px is not None:
            return _around(mistake, mistake.point_px, slide)
        small = slide.thumbnail(MAP_PX)
    if mistake.called is None:
        return small
    maps = [shrunk(read_mask(mistake.sample))] if mistake.sample.mask else []
    panels = [small, *(_tinted(small, labels, mistake.classes) for labels in (*maps, mistake.called))]
    return np.hstack([np.pad(panel, ((0, 0), (0, 3), (0, 0)), constant_values=255) for panel in panels])


def _tinted(image: Rgb, labels: NDArray[np.uint8], classes: type[MapClass]) -> Rgb:
    labels = resize_labels(labels, image.shape)
    tint = np.where(labels[..., None] > 0, np.array([row.color for row in classes])[labels], image)
    return np.asarray(0.4 * image + 0.6 * tint, np.uint8)


def _around(mistake: Mistake, point_px: tuple[float, float], slide: Slide) -> Rgb:
    sample = mistake.sample
    reach_px = max(round(CROP_UM / 2 / sample.mpp), 1)
    box = PixelBox(round(point_px[0]), round(point_px[1]), 0, 0).grown(reach_px)
    rgb = slide.read_marked(box, sample.mpp)[0]
    crop = np.asarray(cv2.resize(rgb, (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC), np.uint8)
    zoom = CROP_PX / box.width
    if mistake.outline_px is None:
        radius_px = round(MATCH_UM / sample.mpp * zoom)
        cv2.circle(crop, (CROP_PX // 2, CROP_PX // 2), radius_px, FOUND_RGB, 1, cv2.LINE_AA)
        return crop
    cut = Image.fromarray(read_outlines(sample)).crop((box.x, box.y, box.right, box.bottom))
    labelled = cv2.resize(np.asarray(cut, np.uint8), (CROP_PX, CROP_PX))
    contours, _ = cv2.findContours(labelled, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    cv2.drawContours(crop, contours, -1, LABELLED_RGB, 1)
    ring = np.rint((mistake.outline_px - (box.x, box.y)) * zoom).astype(np.int32)
    cv2.polylines(crop, [ring], True, FOUND_RGB, 1, cv2.LINE_AA)
    return crop
