"""Knowing the slide of an old analysis again. Those have no hash of pixels, and format 1 no fingerprint."""

import hashlib
import io
from contextlib import suppress

import cv2
import numpy as np
from PIL import Image

from mitostroma.geometry import PixelBox
from mitostroma.results.crops import OVERVIEW, OVERVIEW_QUALITY, encode_jpeg
from mitostroma.results.result import Result
from mitostroma.slides import Slide, slide_files
from mitostroma.survey.light import seen

_SAMPLE_BYTES = 1 << 16
_SAME_PICTURE_LEVELS = 0.5  # mean difference; other JPEG libraries and interpolations differ by less


def is_of_slide(result: Result, slide: Slide) -> bool:
    """The slide is open at the result's scale. Once its file has changed, the stored overview still tells."""
    if not result.settled or (result.run.width_px, result.run.height_px) != (slide.width_px, slide.height_px):
        return False
    if slide.scene is None and result.settled.dated_fingerprint == _dated_fingerprint(slide):
        return True
    with suppress(OSError):
        then = np.asarray(Image.open(result.files / OVERVIEW, formats=["JPEG"]))
        assert result.overview_bounds_um is not None
        left, top, right, _ = result.overview_bounds_um
        mpp = (right - left) / then.shape[1]
        box = PixelBox(round(left / mpp), round(top / mpp), then.shape[1], then.shape[0])
        rgb = seen(slide, result.facts).read_marked(box, round(mpp, 9))[0]
        now = np.asarray(Image.open(io.BytesIO(encode_jpeg(rgb, quality=OVERVIEW_QUALITY))))
        return bool(np.abs(cv2.blur(now.astype(np.float32) - then, (3, 3))).mean() < _SAME_PICTURE_LEVELS)
    return False


def _dated_fingerprint(slide: Slide) -> str:
    digest = hashlib.sha256()
    for path in slide_files(slide.path):
        status = path.stat()
        digest.update(f"{status.st_size} {status.st_mtime_ns}\n".encode())
        with path.open("rb") as file:
            for offset in (0, status.st_size // 2, max(status.st_size - _SAMPLE_BYTES, 0)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]
