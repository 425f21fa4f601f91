"""An annotation, and valid geometry from the vertices that a hand has drawn."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mitostroma.geometry import Points

MAX_VERTICES = 1_000_000
MAX_NESTING = 32
MAX_CROSSINGS = 50_000
MAX_COORDINATE_PX = 1e8
CROSSING_PROBES = 200
TOO_DEEP = f"nested too deeply; the limit is {MAX_NESTING} levels. Export the shapes as a flat list."


class Malformed(Exception):
    """What is wrong with a file's content. `read_annotations` adds the file's name."""


@dataclass(frozen=True, eq=False)  # so that sets of them need not hash each vertex
class Annotation:
    shape_px: BaseGeometry  # valid: an area, a line or points
    class_name: str | None = None  # a subclass follows a colon, as in "Tumor: Positive"
    name: str | None = None
    is_detection: bool = False  # made by a program, such as a cell or a tile

    @property
    def is_area(self) -> bool:
        return self.shape_px.area > 0


@dataclass(frozen=True)
class DrawnCore:
    """A position of a microarray, from QuPath's dearrayer. It is no region."""

    shape_px: BaseGeometry
    name: str | None
    case: str | None
    is_missing: bool


def check_size(nodes: int, values: int) -> None:
    """These are counted in a file's text, because parsing is what would exhaust the memory."""
    if nodes > MAX_VERTICES or values > 5 * MAX_VERTICES:
        raise Malformed(
            f"too many vertices; the limit is {MAX_VERTICES:,}. "
            "Export the annotations without cell detections, or simplify them."
        )


def check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise Malformed(TOO_DEEP)


def as_points(coordinates: object) -> Points:
    """Check a list of (x, y) or (x, y, z), whose numbers may be strings."""
    with suppress(TypeError, ValueError, OverflowError):
        points = np.array(coordinates, dtype=np.float64)
        if points.shape == (0,):
            return np.empty((0, 2))
        if points.ndim == 2 and points.shape[1] >= 2 and (np.abs(points[:, :2]) <= MAX_COORDINATE_PX).all():
            return points[:, :2]
    raise Malformed(
        "a coordinate is not a pair of finite numbers, or lies far off the slide. Export the shapes again."
    )


def line(points: Points) -> BaseGeometry:
    return shapely.LineString(points) if len(np.unique(points, axis=0)) > 1 else shapely.MultiPoint(points)


def area(outline: Points, holes: Sequence[Points] = ()) -> BaseGeometry:
    """Return all that the outline encloses, less the holes. Rings may be unclosed or cross themselves."""
    filled = _filled(outline)
    if filled.is_empty:
        return line(outline)
    return filled.difference(shapely.union_all([_filled(hole) for hole in holes])) if holes else filled


def only_areas(shape: BaseGeometry) -> BaseGeometry:
    """Drop the lines and points that an overlay leaves where shapes merely touch."""
    if shape.geom_type in ("Polygon", "MultiPolygon"):
        return shape
    return shapely.union_all([part for part in shapely.get_parts(shape) if part.area > 0])


def _filled(ring: Points) -> BaseGeometry:
    if len(ring) < 3:
        return shapely.Polygon()
    polygon = shapely.Polygon(ring)
    if polygon.is_valid:
        return polygon
    ends = np.stack([ring, np.roll(ring, -1, axis=0)], axis=1)
    edges = shapely.STRtree(shapely.linestrings(ends))
    if _crosses_too_often(edges):
        raise Malformed(
            f"an outline crosses itself more than the limit of {MAX_CROSSINGS:,} times. Redraw it."
        )
    # A pen that overshoots its start goes round some ground twice, and may retrace its own line.
    # `make_valid` makes a hole of the first by default, and can lose area at the second otherwise.
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all([polygon.exterior])]))
    faces = faces[shapely.area(faces) > 0]
    inner = shapely.get_coordinates(shapely.point_on_surface(faces))
    enclosed = [face for face, point in zip(faces, inner, strict=True) if _turns(point, ends, edges)]
    return shapely.union_all(enclosed)


def _turns(point: Points, ends: Points, edges: shapely.STRtree) -> int:
    """Count how often a ring winds round a point, from the edges that cross a ray to its right."""
    x, y = point
    (x0, y0), (x1, y1) = ends[edges.query(shapely.box(x, y, 2 * MAX_COORDINATE_PX, y))].transpose(1, 2, 0)
    side = (x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)
    return int(((y0 <= y) & (y < y1) & (side > 0)).sum() - ((y1 <= y) & (y < y0) & (side < 0)).sum())


def _crosses_too_often(tree: shapely.STRtree) -> bool:
    """Repair costs time and memory by the crossing, and their number can be the square of the vertices'."""
    edges = tree.geometries
    probes = edges[:: max(len(edges) // CROSSING_PROBES, 1)]
    counts = accumulate(len(tree.query(probe, predicate="crosses")) for probe in probes)
    return any(count * len(edges) / len(probes) / 2 > MAX_CROSSINGS for count in counts)
