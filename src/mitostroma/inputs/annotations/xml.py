"""The XML files of ASAP and of Aperio ImageScope."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import DefusedXmlException, ElementTree
from shapely.geometry.base import BaseGeometry

from mitostroma.geometry import Points
from mitostroma.inputs.annotations import shapes
from mitostroma.inputs.annotations.shapes import Annotation, Malformed, area, as_points, line, only_areas

ELLIPSE_VERTICES = 360


def parse_xml(content: bytes, *, origin_px: tuple[float, float]) -> list[Annotation]:
    root = _parse(content)
    if root.tag == "ASAP_Annotations":
        return list(_asap(root, origin_px))
    if root.tag == "Annotations" and root.find("Annotation/Coordinates") is None:
        return _imagescope(root)
    raise Malformed(
        f"XML that starts with <{root.tag}> is neither ASAP's nor ImageScope's. "
        "Open it in QuPath and export the shapes as GeoJSON."
    )


def _parse(content: bytes) -> Element:
    shapes.check_size(content.count(b"<"), content.count(b"="))
    depth = 0
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(content.lstrip()), events=("start", "end")):
            depth += 1 if event == "start" else -1
            shapes.check_depth(depth)
            element.tag = element.tag.rpartition("}")[2]  # without any namespace
    except DefusedXmlException as error:
        raise Malformed(
            "declares XML entities, which are never expanded. Save it again from ASAP or ImageScope."
        ) from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise Malformed(
            f"not valid XML ({error}). Check its encoding, or save it again from ASAP or ImageScope."
        ) from error
    return element


def _vertices(elements: Iterable[Element]) -> Points:
    # Both programs write numbers in the computer's locale, and neither groups thousands.
    return as_points([[element.get(axis, "").replace(",", ".") for axis in "XY"] for element in elements])


def _attribute(element: Element, name: str) -> str:
    return element.get(name, "").strip()


def _rectangle(corners: Points) -> BaseGeometry:
    if len(corners) == 2:
        (left, top), (right, bottom) = corners
        return area(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]))
    hull = shapely.MultiPoint(corners).convex_hull  # writers disagree on the order of the corners
    return hull if len(corners) == 4 else area(corners)


# How a shape is made from its vertices, by its type. In ImageScope, 3 is an arrow, 4 a ruler and 5 a counter.
_ASAP_SHAPES: dict[str, Callable[[Points], BaseGeometry]] = {
    **{"dot": shapely.MultiPoint, "pointset": shapely.MultiPoint, "measurement": line},
    **{"rectangle": _rectangle, "polygon": area, "spline": area, "none": area, "": area},
}
_IMAGESCOPE_SHAPES = {"1": _rectangle, "rectangle": _rectangle, "3": line, "4": line, "5": shapely.MultiPoint}


def _asap(root: Element, origin_px: tuple[float, float]) -> Iterator[Annotation]:
    parents = {_attribute(group, "Name"): _attribute(group, "PartOfGroup") for group in root.iter("Group")}
    for element in root.iter("Annotation"):
        points = _vertices(sorted(element.iter("Coordinate"), key=_order)) - origin_px
        if not (make := _ASAP_SHAPES.get(_attribute(element, "Type").lower())):
            raise Malformed(f"unknown type of shape '{element.get('Type')}'. Redraw it as a polygon.")
        if not (shape := make(points)).is_empty:
            yield Annotation(shape, _group_path(element, parents), _attribute(element, "Name") or None)


def _order(coordinate: Element) -> float:
    try:
        return float(coordinate.get("Order", "0"))
    except ValueError as error:
        raise Malformed("a coordinate's Order is not a number. Save the file again from ASAP.") from error


def _group_path(element: Element, parents: dict[str, str]) -> str | None:
    path: list[str] = []
    group = _attribute(element, "PartOfGroup")
    while group not in ("", "None", *path):
        path.insert(0, group)
        shapes.check_depth(len(path))
        group = parents.get(group, "")
    return ": ".join(path) or None


def _imagescope(root: Element) -> list[Annotation]:
    annotations, loose_holes = [], []
    for number, layer in enumerate(root.iter("Annotation"), 1):
        layer_name = _attribute(layer, "Name") or _described_as(layer)
        drawn, holes = [], []
        for region in layer.iter("Region"):
            shape = _imagescope_shape(region)
            if _attribute(region, "NegativeROA").lower() in ("1", "true"):
                holes.append(shape)
            else:
                class_name = ": ".join(filter(None, (layer_name, _described_as(region))))
                unnamed = f"Layer {_attribute(layer, 'Id') or number}"
                drawn.append(Annotation(shape, class_name or unnamed, _attribute(region, "Text") or None))
        annotations += _cut(drawn, holes)
        if not any(annotation.is_area for annotation in drawn):
            loose_holes += holes
    if not any(annotation.is_area for annotation in annotations):
        return annotations + [Annotation(hole, "Exclude") for hole in loose_holes if not hole.is_empty]
    return _cut(annotations, loose_holes)  # a layer of negative shapes alone applies to all the others


def _described_as(element: Element) -> str:
    """Return the class that a user has typed into the attributes of a layer or a region."""
    for attribute in element.iterfind("Attributes/Attribute"):
        name, value = _attribute(attribute, "Name"), _attribute(attribute, "Value")
        if value and not value[0].isdigit():  # analysis results are attributes too
            return value
        if not value and name != "Description" and not name.isdigit():
            return name
    return ""


def _imagescope_shape(region: Element) -> BaseGeometry:
    points = _vertices(vertex for vertex in region.iter() if vertex.tag in ("Vertex", "V"))
    kind = _attribute(region, "Type").lower()
    if kind in ("2", "ellipse") and len(points) == 2:  # opposite corners of the box around it
        angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return area(points.mean(axis=0) + circle * np.ptp(points, axis=0) / 2)
    return _IMAGESCOPE_SHAPES.get(kind, area)(points)


def _cut(annotations: list[Annotation], holes: list[BaseGeometry]) -> list[Annotation]:
    holes = [hole for hole in holes if hole.area > 0]
    tree = shapely.STRtree(holes)
    cut = []
    for annotation in annotations:
        shape = annotation.shape_px
        if annotation.is_area:
            # A shape drawn inside a hole is an island, and stays.
            touching = [holes[at] for at in tree.query(shape) if not holes[at].contains_properly(shape)]
            shape = only_areas(shape.difference(shapely.union_all(touching))) if touching else shape
        if not shape.is_empty:
            cut.append(replace(annotation, shape_px=shape))
    return cut
