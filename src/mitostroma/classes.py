"""The classes of the maps. Cards, measurements, exports, the report and the viewer all follow these rows."""

from enum import IntEnum
from typing import Self

Color = tuple[int, int, int]


class MapClass(IntEnum):
    """A row: the value in a map, the name in QuPath, the color, and whether it is tumor bed.

    A new row takes the next value and is no tumor bed: that is the epithelium and stroma of invasive tumor.
    """

    title: str
    color: Color
    is_bed: bool

    def __new__(cls, value: int, title: str = "", color: Color = (0, 0, 0), is_bed: bool = False) -> Self:
        row = int.__new__(cls, value)
        row._value_, row.title, row.color, row.is_bed = value, title, color, is_bed
        return row

    @property
    def key(self) -> str:
        """Its name in cards, manifests and columns."""
        return self.name.lower()

    @classmethod
    def rows(cls) -> list[Self]:
        return [row for row in cls if row]


class Tissue(MapClass):
    NONE = 0  # glass, not analyzed or unlabelled: never a class
    EPITHELIUM = 1, "Epithelium", (150, 40, 40), True
    # QuPath shows these two names in its own colors, whatever a file says.
    STROMA = 2, "Stroma", (150, 200, 150), True
    OTHER = 3, "Other", (255, 200, 0), False


class Lesion(MapClass):
    NONE = 0  # not judged, which counts as invasive
    INVASIVE = 1, "Invasive", (150, 40, 40), True
    IN_SITU = 2, "In situ", (140, 70, 200), False
    BENIGN = 3, "Benign", (0, 110, 190), False


class Cell(MapClass):
    NONE = 0
    EPITHELIAL = 1, "Epithelial", (200, 0, 0)  # of a tumor or not: the lesion model tells them apart
    LYMPHOCYTE = 2, "Lymphocyte", (0, 90, 255)
    STROMAL = 3, "Stromal", (0, 160, 60)
