"""The GeoJSON files, in full-resolution pixels and within the rules of QuPath's importer."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import shapely

from mitostroma.classes import Cell, Tissue
from mitostroma.files import atomic_path
from mitostroma.geometry import Points
from mitostroma.measure.findings import Findings
from mitostroma.measure.measurer import Measured
from mitostroma.measure.outlines import outline, polygons_of, trace_blocks
from mitostroma.raster import SparseMap
from mitostroma.report.colors import COLORS
from mitostroma.results.result import Provenance

SNAP_PX = 0.01  # QuPath snaps to this, and fails the whole file if a polygon is then invalid
CLEARANCE_UM = 0.5


def cell_features(findings: Findings, run: Provenance) -> Iterator[str]:
    """One object holds a class's cells in a square of about 1 mm, so QuPath gets hundreds, not a million."""
    assert findings.cells is not None
    for part in map(findings.cells.take, findings.cells_by_chunk.values()):
        for kind in Cell.rows():
            if len(points_px := (part.points_um[part.classes == kind].astype(float) / run.mpp).round(1)):
                geometry = {"type": "MultiPoint", "coordinates": points_px.tolist()}
                yield _feature(kind.title, geometry, {"cells": len(points_px)}, kind="detection")


def mitosis_features(measured: Measured, run: Provenance) -> Iterator[str]:
    mitoses, spot = measured.mitoses, measured.chosen
    counted = np.flatnonzero(mitoses.counted)
    shapes_px = [_mitosis_px(measured, index, run) for index in counted.tolist()]
    if spot and spot.circle:
        centres_um = shapely.get_coordinates(shapely.centroid(shapes_px)) * run.mpp
        inside = spot.circle.holds(mitoses.points_um[counted])
        labels = (measured.layout.counted or measured.bed).labels
        box = spot.circle.box(labels.mpp).intersection(labels.extent)
        cut_um = polygons_of(outline(labels.read(box) > 0, box, labels.mpp) & spot.circle.shape_um)
        outline_um = _holding(cut_um, centres_um[inside], centres_um[~inside])
        values = {
            "mitoses": spot.count,
            "area mm^2": spot.area_mm2,
            "mitotic score": measured.figures.mitotic_score,
        }
        yield _feature("Hot spot", _polygons_px(outline_um, run), values)
    for index, shape_px in zip(counted, shapes_px, strict=True):
        score = float(mitoses.scores[index])
        values = {"confidence": None if np.isnan(score) else round(score, 4)}
        yield _feature("Mitosis", shape_px, values, kind="detection", name=str(mitoses.verdicts[index]))


def _mitosis_px(measured: Measured, index: int, run: Provenance) -> shapely.Geometry:
    """Return its outline where the detector draws one, and otherwise its point."""
    candidates = measured.findings.candidates
    outlines_um = (candidates and candidates.outlines_um) or []
    has_outline = index < len(outlines_um) and len(outlines_um[index]) >= 3
    outline_px = has_outline and _polygons_px(shapely.Polygon(outlines_um[index]), run)
    return outline_px or shapely.Point((measured.mitoses.points_um[index] / run.mpp).round(2))


def tissue_features(measured: Measured, run: Provenance) -> Iterator[str]:
    bed, field = measured.bed, measured.field
    if bed.area_mm2:
        counted_um = measured.mitoses.points_um[measured.mitoses.counted]
        outline_um = _holding(_outline_um(bed.labels), counted_um, np.empty((0, 2)))
        values = {"area mm^2": bed.area_mm2, "stroma %": measured.figures.stroma_percent}
        yield _feature("Tumor bed", _polygons_px(outline_um, run), values)
    if field:
        shape_px = _polygons_px(field.shape_um, run, clip=False)
        yield _feature("Stroma field", shape_px, {"stroma %": field.stroma_percent})
    for region in measured.layout.lesions:
        if shape_px := _polygons_px(region.shape_um, run):
            yield _feature(region.kind.title, shape_px, {})
    for polygons, labels in trace_blocks(measured.findings.labels):
        for tissue in Tissue.rows():
            if shape_px := _polygons_px(shapely.MultiPolygon(list(polygons[labels == tissue])), run):
                yield _feature(tissue.title, shape_px, {})


def _outline_um(labels: SparseMap) -> shapely.Geometry:
    mask = SparseMap(labels.mpp, labels.extent).packed()
    mask.chunks.update((box, chunk.clip(0, 1)) for box, chunk in labels.chunks.items())
    return shapely.union_all(
        [shapely.MultiPolygon(list(parts[values > 0])) for parts, values in trace_blocks(mask)]
    )


def _holding(shape_um: shapely.Geometry, inside_um: Points, outside_um: Points) -> shapely.Geometry:
    """Adjust a shape by specks, so that counting the written points in it gives the stated count.

    Simplifying moves a border by a few micrometres, and a counted mitosis may sit on a speck of Other.
    """
    shapely.prepare(shape_um)
    needed, unwanted = (
        shapely.box(*(points_um - CLEARANCE_UM).T, *(points_um + CLEARANCE_UM).T)
        for points_um in (inside_um, outside_um)
    )
    missing = needed[~shapely.contains(shape_um, needed)]
    intruding = unwanted[shapely.intersects(shape_um, unwanted)]
    if len(missing):
        shape_um = shape_um | shapely.union_all(missing)
    return shape_um - shapely.union_all(intruding) if len(intruding) else shape_um


def _polygons_px(shape_um: shapely.Geometry, run: Provenance, *, clip: bool = True) -> shapely.Geometry:
    """The label map's last row and column overhang the image by up to a pixel, which `clip` takes off."""
    corner_px = (run.width_px, run.height_px) if clip else (np.inf, np.inf)
    shape_px = shapely.transform(shape_um, lambda um: np.minimum(um / run.mpp, corner_px).round(2))
    if not shape_px.is_valid:
        mended = shapely.make_valid(shape_px, method="structure", keep_collapsed=False)
        shape_px = shapely.transform(shapely.set_precision(mended, SNAP_PX), lambda px: px.round(2))
    polygons = polygons_of(shape_px)
    return polygons.geoms[0] if len(polygons.geoms) == 1 else polygons


def _feature(
    class_name: str,
    shape_px: shapely.Geometry | dict[str, object],
    measurements: Mapping[str, float | None],
    *,
    kind: str = "annotation",
    name: str = "",
) -> str:
    properties: dict[str, object] = {
        "objectType": kind,
        "classification": {"name": class_name, "color": COLORS[class_name]},
    }
    if name:
        properties["name"] = name
    if known := {key: value for key, value in measurements.items() if value is not None}:
        properties["measurements"] = known
    is_plain = isinstance(shape_px, dict)
    geometry = json.dumps(shape_px, separators=(",", ":")) if is_plain else shapely.to_geojson(shape_px)
    return f'{{"type":"Feature","properties":{json.dumps(properties)},"geometry":{geometry}}}'


def write_features(path: Path, features: Iterable[str]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", encoding="ascii") as file:
        file.write('{"type":"FeatureCollection","features":[')
        file.writelines(f"{',' if index else ''}\n{feature}" for index, feature in enumerate(features))
        file.write("\n]}\n")
