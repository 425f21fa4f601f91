"""Camera images that are stored on their side or mirrored, with a tag that says how to show them."""

from mitostroma.geometry import PixelBox
from mitostroma.slides.source import Level, Patch, Source


class Upright(Source):
    """The full resolution of `source`, turned as EXIF or TIFF orientation 2 to 8 says."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._is_transposed = source.orientation > 4
        self._mirrors_x = source.orientation in (2, 3, 6, 7)
        self._mirrors_y = source.orientation in (3, 4, 7, 8)
        self._extent = self._transposed(source.levels[0].extent)
        self.format, self.origin_px, self.scale = source.format, source.origin_px, source.scale
        self.levels = [Level(0, self._extent.width, self._extent.height)]
        self.notes = (
            *source.notes,
            "turned upright as its EXIF tag asks; coordinates are the upright image's",
        )

    def read(self, level: Level, box: PixelBox) -> Patch:
        rgb, damaged = self._source.read(self._source.levels[0], self._transposed(self._mirrored(box)))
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
