"""What a study describes and compares: columns of `cases.csv`, and whether there is tumor at all."""

from collections.abc import Mapping
from dataclasses import dataclass

from mitostroma.measure.columns import MEASUREMENTS, POINTS, REVIEWED

Subject = tuple[str, str]  # case and specimen
Ratings = Mapping[Subject, Mapping[str, float]]  # one rater's measurements of each case that she has seen

SCORES = ("1", "2", "3")
TUMOR = "invasive_tumor"


@dataclass(frozen=True)
class RatingScale:
    name: str
    unit: str = ""
    decimals: int = 0
    levels: tuple[str, ...] = ()  # of an ordered scale, whose values count them from 1

    @property
    def title(self) -> str:
        return f"{self.name}, {self.unit}" if self.unit else self.name


def _declared(name: str) -> RatingScale:
    column = MEASUREMENTS[name]
    unit = column.unit if column.unit in ("%", "mm²") else ""
    return RatingScale(column.title, unit, column.decimals, SCORES if column.unit == POINTS else ())


_ENTERED = {"grade": "Nottingham grade", "tubules": "Tubule score", "pleomorphism": "Pleomorphism score"}
_MEASURED = (
    *("hotspot_count", "hotspot_estimate", "stroma_percent", "field_stroma_percent", "til_percent"),
    *("til_per_mm2", "tumor_cell_percent", "mitoses", "mitoses_per_mm2", "mitotic_index"),
    *(name for name, column in MEASUREMENTS.items() if column.unit == "mm²" and name != "hotspot_mm2"),
)
SCALES = (
    {TUMOR: RatingScale("Invasive tumor", levels=("no", "yes")), "mitotic_score": _declared("mitotic_score")}
    | {name: RatingScale(title, levels=SCORES) for name, title in _ENTERED.items()}
    | {name: _declared(name) for name in _MEASURED}
)
# From which column of `cases.csv` each rater's measurements come. A reader judges the hot spot alone, so her
# counts over the whole bed are the detector's, which would only agree with itself.
PROGRAM_COLUMNS = {name: name for name in MEASUREMENTS}
READER_COLUMNS = {name: name for name in _ENTERED} | {
    name: column for column, name in REVIEWED.items() if name not in ("mitoses", "mitoses_per_mm2")
}


def per_hot_spot(values: dict[str, float], hotspot_mm2: float) -> dict[str, float]:
    """Scale the counts over another area, such as that of pooled cores, to the study's hot spot."""
    factor = hotspot_mm2 / (values.get("hotspot_mm2") or hotspot_mm2)
    counts = ("hotspot_count", "hotspot_estimate")
    return {
        name: value * (factor if name in counts else 1) for name, value in values.items() if name in SCALES
    }
