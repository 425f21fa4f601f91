"""GeoJSON as every version of QuPath writes it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from mitostroma.inputs.annotations import shapes
from mitostroma.inputs.annotations.shapes import Annotation, DrawnCore, Malformed, area, as_points, line

DETECTION_TYPES = {"detection", "cell", "tile", "pathdetectionobject", "pathcellobject", "pathtileobject"}
ROOT_TYPES = {"root", "pathrootobject"}
CORE_TYPES = {"tmacore", "tma_core", "tmacoreobject"}
CASE_KEYS = ("caseid", "uniqueid")  # QuPath renamed "Unique ID" to "Case ID"
NOT_GEOJSON = (
    "holds something that is not a GeoJSON feature. In QuPath, use File > Export objects as GeoJSON."
)


def parse_geojson(text: str) -> list[Annotation | DrawnCore]:
    shapes.check_size(text.count("[") + text.count("{"), text.count(","))
    try:
        document = json.loads(text)
    except RecursionError as error:
        raise Malformed(shapes.TOO_DEEP) from error
    except ValueError as error:
        raise Malformed(f"not valid JSON ({error}). Export the annotations again as GeoJSON.") from error
    return list(_objects(document, depth=0))


def _objects(node: Any, depth: int) -> Iterator[Annotation | DrawnCore]:
    shapes.check_depth(depth)
    if isinstance(node, list):
        for child in node:
            yield from _objects(child, depth + 1)
    elif not isinstance(node, dict):
        raise Malformed(NOT_GEOJSON)
    elif "features" in node:
        yield from _objects(node["features"], depth + 1)
    elif "geometry" in node or node.get("type") == "Feature":
        yield from _feature(node, depth)
    else:
        yield from map(Annotation, _shapes(node, depth))


def _feature(feature: dict[str, Any], depth: int) -> Iterator[Annotation | DrawnCore]:
    properties = feature.get("properties") or {}
    if not isinstance(properties, dict):
        raise Malformed(NOT_GEOJSON)
    # QuPath 0.2 wrote the type in "id", 0.3 in "object_type", and later versions in "objectType".
    kind = str(properties.get("objectType") or properties.get("object_type") or feature.get("id")).lower()
    name = _text(properties.get("name"))
    if kind in CORE_TYPES:
        is_missing = str(properties.get("isMissing")).lower() == "true"
        for shape in _shapes(feature.get("geometry"), depth)[:1]:
            yield DrawnCore(shape, name, _case(properties), is_missing)
    elif kind not in ROOT_TYPES:
        class_name = _class_name(properties.get("classification") or properties.get("classifications"))
        for shape in _shapes(feature.get("geometry"), depth):
            yield Annotation(shape, class_name, name, kind in DETECTION_TYPES)
    yield from _objects(properties.get("childObjects") or feature.get("childObjects") or [], depth + 1)


def _case(properties: dict[str, Any]) -> str | None:
    metadata = properties.get("metadata")
    entries = properties | metadata if isinstance(metadata, dict) else properties
    by_key = {key.lower().replace(" ", ""): value for key, value in entries.items()}
    return next(filter(None, (_text(by_key.get(key)) for key in CASE_KEYS)), None)


def _class_name(classification: Any) -> str | None:
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    if isinstance(classification, list):
        classification = ": ".join(filter(None, map(_text, classification)))
    return _text(classification)


def _text(value: Any) -> str | None:
    if not isinstance(value, str | int | float):
        return None
    return str(value).encode(errors="replace").decode().strip() or None  # JSON allows lone surrogates


def _shapes(geometry: Any, depth: int) -> list[BaseGeometry]:
    """Return one shape for each dimension in the geometry, so that a collection's areas stay together."""
    if geometry is None:
        raise Malformed("a feature has no geometry. Export the annotations again with their shapes.")
    by_dimension = defaultdict(list)
    for part in _parts(geometry, depth):
        if not part.is_empty:
            by_dimension[-shapely.get_dimensions(part)].append(part)
    return [shapely.union_all(parts) if parts[1:] else parts[0] for _, parts in sorted(by_dimension.items())]


def _parts(geometry: Any, depth: int) -> list[BaseGeometry]:
    shapes.check_depth(depth)
    match geometry:
        case {"type": "GeometryCollection", "geometries": list(members)}:
            return [part for member in members for part in _parts(member, depth + 1)]
        case {"type": "Point", "coordinates": list(point)}:
            return [shapely.Point(as_points([point])[0])]
        case {"type": "MultiPoint", "coordinates": list(points)}:
            return [shapely.MultiPoint(as_points(points))]
        case {"type": "LineString", "coordinates": list(points)}:
            return [line(as_points(points))]
        case {"type": "MultiLineString", "coordinates": list(lines)}:
            return [line(as_points(points)) for points in lines]
        case {"type": "Polygon", "coordinates": list(rings)}:
            outline, *holes = map(as_points, rings or [[]])
            return [area(outline, holes)]
        case {"type": "MultiPolygon", "coordinates": list(polygons)}:
            return [_parts({"type": "Polygon", "coordinates": rings}, depth)[0] for rings in polygons]
    raise Malformed(NOT_GEOJSON)
