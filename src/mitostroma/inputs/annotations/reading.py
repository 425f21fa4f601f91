"""Reading an annotation file of any supported kind."""

from collections.abc import Sequence
from pathlib import Path

from shapely.errors import ShapelyError

from mitostroma.errors import InputError
from mitostroma.inputs.annotations.geojson import parse_geojson
from mitostroma.inputs.annotations.shapes import Annotation, DrawnCore, Malformed
from mitostroma.inputs.annotations.xml import parse_xml
from mitostroma.inputs.tables.text import read_bytes, read_text

ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml")
MAX_ANNOTATION_MB = 100


def read_annotations(path: Path, *, origin_px: tuple[float, float] = (0, 0)) -> list[Annotation]:
    """Return a file's shapes in full-resolution pixels, as QuPath shows the slide.

    `origin_px` is where the scanned bounds start in a MIRAX or Leica file. QuPath counts from there, and
    ASAP from the file's own corner.
    """
    return [each for each in read_objects(path, origin_px) if isinstance(each, Annotation)]


def read_objects(path: Path, origin_px: tuple[float, float] = (0, 0)) -> Sequence[Annotation | DrawnCore]:
    suffix = path.suffix.lower()
    if suffix not in ANNOTATION_SUFFIXES:
        raise InputError(
            f"{path}: not an annotation file. Give uncompressed QuPath GeoJSON (.geojson, .json), "
            "or XML from ASAP or ImageScope (.xml)."
        )
    try:
        if suffix == ".xml":
            return parse_xml(read_bytes(path, max_mb=MAX_ANNOTATION_MB), origin_px=origin_px)
        return parse_geojson(read_text(path, max_mb=MAX_ANNOTATION_MB))
    except Malformed as error:
        raise InputError(f"{path}: {error}") from error
    except ShapelyError as error:
        raise InputError(f"{path}: a shape cannot be repaired ({error}). Redraw it.") from error
