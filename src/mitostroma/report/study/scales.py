"""The columns of `cases.csv` that a study describes and compares."""

from dataclasses import dataclass

from mitostroma.measure.columns import MEASUREMENTS, POINTS


@dataclass(frozen=True)
class Scale:
    title: str
    unit: str = ""
    decimals: int = 0
    is_ordinal: bool = False  # 1, 2 or 3


def _declared(name: str) -> Scale:
    figure = MEASUREMENTS[name]
    unit = "" if figure.unit in (POINTS, "count", "unitless", "1/mm²", "‰") else figure.unit
    return Scale(figure.title, unit, figure.decimals, figure.unit == POINTS)


_FIRST = (
    *("stroma_percent", "field_stroma_percent", "mitotic_score", "mitoses_per_mm2", "hotspot_count"),
    *("til_percent", "til_per_mm2", "tumor_cell_percent", "mitotic_index"),
)
_NO_FINDINGS = (
    "hotspot_mm2",
    "mitotic_score_low",
    "mitotic_score_high",
    "til_count",
    "tumor_cells",
    "nuclei",
)

ENTERED = {  # by a reader; the program gives none
    "grade": Scale("Nottingham grade", is_ordinal=True),
    "tubules": Scale("Tubule score", is_ordinal=True),
    "pleomorphism": Scale("Pleomorphism score", is_ordinal=True),
}
SCALES = (
    {name: _declared(name) for name in _FIRST}
    | ENTERED
    | {
        name: _declared(name)
        for name, figure in MEASUREMENTS.items()
        if figure.pooled and name not in _NO_FINDINGS
    }
)
