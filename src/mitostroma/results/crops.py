"""Full-resolution pictures of candidates, stored so that a gallery works once the slide has moved."""

import io
from contextlib import suppress
from pathlib import Path

from PIL import Image

from mitostroma.files import read_archive, write_archive
from mitostroma.geometry import PixelBox, Points, Rgb
from mitostroma.measure.measurer import Measured
from mitostroma.results.locks import locked
from mitostroma.slides import Slide

OVERVIEW, CROPS = "overview.jpg", "crops.zip"
OVERVIEW_QUALITY = 82
CROP_UM = 40.0


def gallery_points_um(measured: Measured) -> Points:
    """Return the candidates that a review shows or has decided."""
    wanted = measured.mitoses.verdicts != ""
    for spot in measured.spots:
        wanted[spot.candidates] = wanted[spot.near_misses] = True
    return measured.mitoses.points_um[wanted]


def candidate_crops(folder: Path, points_um: Points, slide: Slide | None = None) -> list[bytes | None]:
    """Return a full-resolution JPEG centred on each point. Missing ones are read from `slide`, and kept."""
    path = folder / CROPS
    names = [f"{x_um:.1f}_{y_um:.1f}.jpg" for x_um, y_um in points_um]
    crops = read_archive(path, names)
    if slide is not None:
        pairs = zip(names, points_um, strict=True)
        new = {name: _read_crop(slide, point_um) for name, point_um in pairs if name not in crops}
        if new or not path.exists():
            with suppress(OSError), locked(folder / ".crops.lock"):  # the folder may be read-only
                write_archive(path, read_archive(path) | new)
            crops |= new
    return [crops.get(name) for name in names]


def _read_crop(slide: Slide, point_um: Points) -> bytes:
    side_px = round(CROP_UM / slide.mpp)
    x, y = (round(value / slide.mpp - side_px / 2) for value in point_um.tolist())
    return encode_jpeg(slide.read_marked(PixelBox(x, y, side_px, side_px), slide.mpp)[0], quality=92)


def encode_jpeg(rgb: Rgb, *, quality: int, subsampling: str = "4:2:0") -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(rgb).save(encoded, "JPEG", quality=quality, subsampling=subsampling)
    return encoded.getvalue()
