"""Small studies of flat-colored images, on which the tiny models take milliseconds."""

import cv2
import numpy as np
from tiny_models import tiny_mitosis_model, tiny_tissue_model

from mitostroma.report.exports import refresh
from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Decide, Enter, SignOff

MPP = 4
HOTSPOT_MM2 = 0.14  # no figure scores 1, one scores 2, and two score 3


def coarse_models(folder):
    """Return the keywords of `analyze`."""
    card = {"mpp": MPP, "max_mpp": 2 * MPP, "stain": "any"}
    return {
        "tissue_model": tiny_tissue_model(folder / "tissue", **card),
        "lesion_model": "none",
        "mitosis_model": tiny_mitosis_model(folder / "mitosis", **card),
        "hotspot_area": HOTSPOT_MM2,
        "workers": 1,
    }


def picture(mitoses, nest_px=64, size_px=(160, 160)):
    """Return stroma with a round nest in the middle, and up to three mitoses in that."""
    rgb = np.full((*size_px, 3), (215, 165, 205), np.uint8)
    y, x = size_px[0] // 2, size_px[1] // 2
    cv2.circle(rgb, (x, y), nest_px, (150, 100, 175), -1)
    for step in (0, -28, 28)[:mitoses]:
        cv2.circle(rgb, (x + step, y), 7, (25, 60, 70), -1)
    rgb[::8, ::8] = rgb[::8, ::8] // 4 * 3
    return rgb


def sign_all(folder):
    """Accept every mitosis, enter 3 and 2 for the grade, and sign both parts."""
    session = ReviewSession(ResultFolder(folder))
    mitoses = session.current().mitoses
    for point_um in mitoses.points_um[mitoses.proposed].tolist():
        session.apply(Decide(kind="accept", point_um=point_um))
    session.apply(Enter(kind="tubules", points=3))
    session.apply(Enter(kind="pleomorphism", points=2))
    for part in ("bed", "mitoses"):
        session.apply(SignOff(part=part, name="Reviewer A"))
    refresh(session.folder)
