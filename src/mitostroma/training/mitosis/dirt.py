"""What real slides add to a crop: dust, pigment and crumbs of ink, and the losses of JPEG at 20x."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb

# Absorbance of red, green and blue: dust and black ink, carbon, formalin pigment, hemosiderin, green ink.
COLORS = np.array([[1, 1, 1], [1, 1, 1.1], [0.85, 1, 1.15], [0.55, 0.9, 1.4], [1.3, 0.7, 0.95]], np.float32)
COLOR_SHARES = (0.4, 0.2, 0.25, 0.1, 0.05)
CRUMBS_SHARE = 0.3  # the rest is grains
ASIDE_PX = 15  # from a crop's centre, beyond which dirt leaves a mitosis readable
FINER = 4  # grains are drawn this much larger, and then reduced
JPEG_QUALITY, JPEG_BLOCK_PX = (50, 92), 16
TRANSPLANT_RADIUS_PX, SEAM_PX = (13, 18), (3, 6)


def soiled(rgb: Rgb, random: np.random.Generator, *, is_aside: bool) -> Rgb:
    """Lay dirt on the centre of a crop at about 0.5 µm/px, or beside it."""
    side_px = len(rgb)
    angle, distance_px = random.uniform(0, 2 * np.pi), random.uniform(0, 4) + is_aside * (ASIDE_PX + 5)
    centre_px = side_px / 2 + distance_px * np.array([np.cos(angle), np.sin(angle)])
    cover = (_crumbs if random.random() < CRUMBS_SHARE else _grains)(side_px, centre_px, random)
    if is_aside:
        cover *= (np.hypot(*(np.indices(cover.shape) - side_px / 2)) - ASIDE_PX + 3).clip(0, 3) / 3
    cover = np.asarray(cv2.GaussianBlur(cover, (0, 0), random.uniform(0.4, 1)), np.float32)[..., None]
    color = COLORS[random.choice(len(COLORS), p=COLOR_SHARES)] * random.uniform(1.1, 2.8)
    hidden = random.uniform(0.3, 1) * cover  # opaque dirt also hides the stain under it
    return np.asarray(255 * (rgb / np.float32(255)) ** (1 - hidden) * np.exp(-cover * color), np.uint8)


def _grains(side_px: int, centre_px: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.float32]:
    cover, radius_px = np.zeros((FINER * side_px,) * 2, np.uint8), np.exp(random.uniform(-0.3, 1.3))
    count = random.integers(2, 4 + 36 / radius_px)
    for x, y in FINER * random.normal(centre_px, random.uniform(1.5, 6, 2), (count, 2)):
        axes_px = (FINER * radius_px * random.uniform(0.5, 1.4, 2)).astype(int).tolist()
        cv2.ellipse(cover, (int(x), int(y)), axes_px, random.uniform(0, 180), 0, 360, 255, cv2.FILLED)
    return np.asarray(cv2.resize(cover, (side_px, side_px), interpolation=cv2.INTER_AREA) / np.float32(255))


def _crumbs(side_px: int, centre_px: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.float32]:
    noise = cv2.GaussianBlur(random.standard_normal((side_px, side_px)), (0, 0), random.uniform(1.2, 3.5))
    distances_px = np.hypot(*(np.indices(noise.shape)[::-1] - centre_px[:, None, None]))
    raised = 2.5 * np.exp(-((distances_px / random.uniform(4, 10)) ** 2))
    return np.asarray(noise / noise.std() + raised > random.uniform(0.8, 2.2), np.float32)


def recompressed(rgb: Rgb, random: np.random.Generator) -> Rgb:
    """Store it as a 20x scanner does, with colors at half size, wherever the blocks happen to fall."""
    top, left = random.integers(JPEG_BLOCK_PX, size=2).tolist()
    padded = cv2.copyMakeBorder(rgb[..., ::-1], top, 0, left, 0, cv2.BORDER_REFLECT)
    coded = cv2.imencode(".jpg", padded, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(*JPEG_QUALITY))])[1]
    return np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR_RGB), np.uint8)[top:, left:]


def transplanted(rgb: Rgb, host: Rgb, random: np.random.Generator) -> Rgb:
    """Set a crop's central cell into other tissue, so that the cell decides and not the lab around it."""
    from_centre_px = np.hypot(*(np.indices((*rgb.shape[:2], 1))[:2] - (len(rgb) - 1) / 2))
    own = ((random.uniform(*TRANSPLANT_RADIUS_PX) - from_centre_px) / random.uniform(*SEAM_PX)).clip(0, 1)
    return np.asarray(np.rint(own * rgb + (1 - own) * host), np.uint8)
