"""Camera images that are stored on their side or mirrored, with a tag that says how to show them."""

from mitostroma.geometry import PixelBox
from mitostroma.slides.pyramid import Level, Patch, Pyramid


class Upright(Pyramid):
    """The full resolution of `pyramid`, turned as EXIF or TIFF orientation 2 to 8 says."""

    def __init__(self, pyramid: Pyramid) -> None:
        self._pyramid = pyramid
        self._is_transposed = pyramid.orientation > 4
        self._mirrors_x = pyramid.orientation in (2, 3, 6, 7)
        self._mirrors_y = pyramid.orientation in (3, 4, 7, 8)
        self._extent = self._transposed(pyramid.levels[0].extent)
        self.format, self.origin_px, self.scale = pyramid.format, pyramid.origin_px, pyramid.scale
        self.levels = [Level(0, self._extent.width, self._extent.height)]
        note = "turned upright as its EXIF tag asks; coordinates are the upright image's"
        self.notes = (*pyramid.notes, note)

    def read(self, level: Level, box: PixelBox) -> Patch:
        rgb, damaged = self._pyramid.read(self._pyramid.levels[0], self._transposed(self._mirrored(box)))
        if self._is_transposed:
            rgb = rgb.transpose(1, 0, 2)
        rgb = rgb[:: -1 if self._mirrors_y else 1, :: -1 if self._mirrors_x else 1]
        return rgb.copy(), [self._mirrored(self._transposed(part)) for part in damaged]

    def _transposed(self, box: PixelBox) -> PixelBox:
        return PixelBox(box.y, box.x, box.height, box.width) if self._is_transposed else box

    def _mirrored(self, box: PixelBox) -> PixelBox:
        x = self._extent.width - box.right if self._mirrors_x else box.x
        y = self._extent.height - box.bottom if self._mirrors_y else box.y
        return PixelBox(x, y, box.width, box.height)
