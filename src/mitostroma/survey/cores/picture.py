"""The array with its labels, to check at a glance that each core has the right patient."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mitostroma.geometry import PixelBox
from mitostroma.measure.outlines import rings_of
from mitostroma.slides import Slide
from mitostroma.survey.cores.placing import Core

_PITCH_PX, _MOST_PX = 170, 5000  # Cores are shown this far apart, unless the picture would be wider.
_WIDEST_PITCH_UM = 4000  # Cores that lie further apart are shown at this pitch's scale, and with its margin.
_MARGIN, _LOST_RADIUS = 0.7, 0.36  # The margin, and the ring of a lost core, are these shares of the pitch.
_FOUND, _LOST, _NO_CASE, _COVERED = "#00652e", "#c01818", "#555555", "#d0d0d0"


def draw_array(slide: Slide, cores: Sequence[Core]) -> bytes:
    """Return a JPEG of the cores, which leaves out the rest of the slide."""
    centres = np.array([core.centre_um for core in cores])
    distances = np.linalg.norm(centres - centres[:, None], axis=-1)
    pitch_um = min(float(np.median(np.where(distances > 0, distances, np.inf).min(axis=1))), _WIDEST_PITCH_UM)
    near, far = centres.min(axis=0) - _MARGIN * pitch_um, centres.max(axis=0) + _MARGIN * pitch_um
    mpp = max(pitch_um / _PITCH_PX, (far - near).max() / _MOST_PX, slide.mpp)
    box = PixelBox.covering((*near, *far), mpp)
    image = Image.fromarray(slide.read_marked(box, mpp)[0])
    pen, pitch_px = ImageDraw.Draw(image), pitch_um / mpp
    has_cases = any(core.case for core in cores)
    for core, (x, y) in zip(cores, centres / mpp - (box.x, box.y), strict=True):
        lines = [core.name, *([core.case or "no case"] if has_cases else [])]
        if core.outline_um is None:
            color = _LOST
            lines.append("lost")
            pen.circle((x, y), _LOST_RADIUS * pitch_px, outline=color, width=2)
        else:
            color = _FOUND if core.case or not has_cases else _NO_CASE
            for ring in rings_of(core.outline_um):
                points_px = (ring / mpp - (box.x, box.y)).ravel().tolist()
                if has_cases and not core.case:  # it may be that of a patient who has withdrawn
                    pen.polygon(points_px, _COVERED)
                pen.line(points_px, color, 3)
        # A long id is made smaller and never cut, since ids often differ only in their last characters.
        font = ImageFont.load_default(max(pitch_px / max(8, 0.65 * max(map(len, lines))), 8))
        pen.text(
            (x, y), "\n".join(lines), color, font, "mm", align="center", stroke_width=3, stroke_fill="white"
        )
    image.save(encoded := io.BytesIO(), "JPEG", quality=88)
    return encoded.getvalue()
