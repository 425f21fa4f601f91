"""Every measurement, declared once. The tables, `result.json`, the report and the viewer follow suit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from mitostroma.strict import Strict

Part = Literal["bed", "mitoses"]  # each is signed off by itself

# Why a measurement is missing. Where several apply, a row has the first.
Reason = Literal[
    "excluded",
    "lost_core",
    "no_tissue",
    "not_he",
    "failed",
    "not_assessable",
    "unfamiliar",
    "no_invasive",
    "too_coarse",
    "faded",
    "out_of_focus",
    "not_searched",
    "too_small",
    "uncertain",  # only in results of formats 1 and 2
    "no_field",
]


LYMPHOCYTE_UM2 = 50.0  # the area that one is taken to cover: a disc 8 µm wide


@dataclass(frozen=True)
class Ratio:
    """One measurement over another. A case's is that of the sums over its results that have both."""

    above: str
    below: str
    factor: float = 1
    at_most: float = math.inf

    def of(self, results: Sequence[Mapping[str, Any]]) -> float | None:
        known = [each for each in results if None not in (each.get(self.above), each.get(self.below))]
        above, below = (sum(each[name] for each in known) for name in (self.above, self.below))
        return round(min(self.factor * above / below, self.at_most), 3) if below else None


# How a case takes it: over all its results, over those with tumor, or by a rule in `results.pooling`.
Pooling = Literal["sum", "sum over tumor", "highest", "by rule"] | Ratio | None


@dataclass(frozen=True)
class Column:
    title: str
    unit: str
    part: Part
    pooled: Pooling = None
    decimals: int = 0
    has_reviewed_column: bool = False


def _area(title: str, pooled: Pooling = None, *, is_reviewed: bool = False) -> Column:
    return Column(title, "mm²", "bed", pooled, 2, is_reviewed)


def _share(title: str, pooled: Pooling) -> Column:
    return Column(title, "%", "bed", pooled, 1, has_reviewed_column=True)


def _of_spot(title: str, unit: str = "count", *, is_reviewed: bool = False) -> Column:
    return Column(title, unit, "mitoses", "by rule", 2 if unit == "mm²" else 0, is_reviewed)


def _count(title: str, part: Part = "bed", *, is_reviewed: bool = False) -> Column:
    return Column(title, "count", part, "sum over tumor", 0, is_reviewed)


POINTS = "Nottingham points, 1 to 3"
_TIL_SHARE = Ratio("til_count", "stroma_mm2", 100 * LYMPHOCYTE_UM2 / 1e6, at_most=100)


class Measurements(Strict):
    """`None` means not measured, never 0."""

    tissue_mm2: Annotated[float | None, _area("Tissue analyzed")] = None
    excluded_mm2: Annotated[float | None, _area("Left out (ink, blur, damage)")] = None
    bed_source: Annotated[str | None, Column("Source of the bed", "", "bed")] = None
    tumor_bed_mm2: Annotated[float | None, _area("Tumor bed", "sum over tumor", is_reviewed=True)] = None
    epithelium_mm2: Annotated[float | None, _area("Epithelium in the bed", "sum over tumor")] = None
    stroma_mm2: Annotated[float | None, _area("Stroma in the bed", "sum over tumor")] = None
    in_situ_mm2: Annotated[float | None, _area("Taken for in situ", "sum")] = None
    benign_mm2: Annotated[float | None, _area("Taken for benign", "sum")] = None
    stroma_percent: Annotated[float | None, _share("Stroma share of the bed", "by rule")] = None
    field_stroma_percent: Annotated[float | None, _share("Stroma share of the richest field", "highest")] = (
        None
    )
    mitoses: Annotated[int | None, _count("Mitoses in the bed", "mitoses", is_reviewed=True)] = None
    mitoses_per_mm2: Annotated[
        float | None,
        Column("Mitoses per mm² of bed", "1/mm²", "mitoses", Ratio("mitoses", "counted_mm2"), 2, True),
    ] = None
    hotspot_count: Annotated[int | None, _of_spot("Mitoses in the hot spot", is_reviewed=True)] = None
    hotspot_estimate: Annotated[int | None, _of_spot("Estimated true count")] = None
    hotspot_mm2: Annotated[float | None, _of_spot("Hot-spot area", "mm²", is_reviewed=True)] = None
    mitotic_score: Annotated[int | None, _of_spot("Mitotic score", POINTS, is_reviewed=True)] = None
    mitotic_score_low: Annotated[int | None, _of_spot("Lowest likely score", POINTS)] = None
    mitotic_score_high: Annotated[int | None, _of_spot("Highest likely score", POINTS)] = None
    til_percent: Annotated[float | None, _share("Stromal TILs", _TIL_SHARE)] = None
    til_per_mm2: Annotated[
        float | None,
        Column("TILs per mm² of stroma", "1/mm²", "bed", Ratio("til_count", "stroma_mm2"), 0, True),
    ] = None
    tumor_cell_percent: Annotated[
        float | None, _share("Tumor cell share", Ratio("tumor_cells", "nuclei", 100))
    ] = None
    mitotic_index: Annotated[
        float | None,
        Column(
            "Mitoses per 1,000 tumor cells", "‰", "mitoses", Ratio("mitoses", "counted_tumor_cells", 1000), 2
        ),
    ] = None
    til_count: Annotated[int | None, _count("Lymphocytes in the stroma")] = None
    tumor_cells: Annotated[int | None, _count("Tumor cells in the bed")] = None
    nuclei: Annotated[int | None, _count("Nuclei in the bed")] = None
    counted_mm2: Annotated[
        float | None, Column("Bed sharp enough for a count", "mm²", "mitoses", "sum over tumor", 2)
    ] = None
    counted_tumor_cells: Annotated[int | None, _count("Tumor cells in that part", "mitoses")] = None
    patch_class: Annotated[str | None, Column("Patch class", "", "bed")] = None
    patch_score: Annotated[float | None, Column("Patch score", "unitless", "bed", None, 2)] = None

    @property
    def score_range(self) -> str | None:
        """The score, with its interval where that is wider: "2 (1–2)"."""
        score = self.mitotic_score
        if score is None:
            return None
        low, high = self.mitotic_score_low or score, self.mitotic_score_high or score
        return str(score) if low == high else f"{score} ({low}–{high})"

    @property
    def is_all_in_spot(self) -> bool:
        """Whether a review of the hot spot, or of a bed too small for one, has seen each counted mitosis."""
        return self.hotspot_count in (None, self.mitoses)

    @property
    def why_empty(self) -> Reason | None:
        """For a bed that holds tumor."""
        if self.mitoses is not None and self.mitotic_score is None:
            return "too_small" if self.hotspot_count is None else "uncertain"
        if None in (self.mitoses, self.stroma_percent):
            return "not_searched"
        return "no_field" if self.field_stroma_percent is None else None


MEASUREMENTS: dict[str, Column] = {
    name: field.metadata[0] for name, field in Measurements.model_fields.items()
}
REVIEWED = {f"reviewed_{name}": name for name, row in MEASUREMENTS.items() if row.has_reviewed_column}


def ratios(*results: Mapping[str, Any]) -> dict[str, float | None]:
    """Return every `Ratio`, of one result's measurements or of several together."""
    return {
        name: row.pooled.of(results) for name, row in MEASUREMENTS.items() if isinstance(row.pooled, Ratio)
    }
