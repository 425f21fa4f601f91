"""The shapes on the slide page. No decision changes them, and they are too large to send with each one."""

import shapely

from mitostroma.classes import Lesion
from mitostroma.measure.measurer import Measured
from mitostroma.measure.outlines import polygons_of, rings_of
from mitostroma.review import Draw

TOLERANCE_UM = 2.0


def describe_outlines(measured: Measured) -> dict[str, object]:
    # A drawing keeps its number when an earlier one is removed.
    ids = [step.id for step in measured.review.actions if isinstance(step, Draw)]
    return {
        "bed": _rings(measured.bed.envelope_um),
        "field": _rings(measured.field.shape_um if measured.field else None),
        "analyzed": _rings(measured.findings.region_um),
        "regions": _regions(measured),
        "drawn": [
            {
                "id": draw.id,
                "kind": draw.kind,
                "number": ids.index(draw.id) + 1,
                "rings": [draw.ring_um, *draw.holes_um],
            }
            for draw in measured.review.all_of(Draw)
        ],
    }


def _regions(measured: Measured) -> list[object]:
    """The model's regions that the reader has left alone. In a user's own bed they are only suspected."""
    layout, kinds = measured.layout, {row.key for row in Lesion.rows()}
    corrected = shapely.union_all([d.shape_um for d in measured.review.all_of(Draw) if d.kind in kinds])
    is_own = layout.bed_source in ("roi", "drawn")
    return [
        {"kind": region.kind.key, "is_suspected": is_own, "rings": _rings(part)}
        for region in layout.lesions
        for part in polygons_of(region.shape_um).geoms
        if not part.buffer(-2 * TOLERANCE_UM).is_empty
        and not corrected.contains(part.representative_point())
        and (not is_own or part.intersects(layout.bed.envelope_um))
    ]


def _rings(shape_um: shapely.Geometry | None) -> list[object]:
    return [ring.round(1).tolist() for ring in rings_of(shape_um.simplify(TOLERANCE_UM))] if shape_um else []
